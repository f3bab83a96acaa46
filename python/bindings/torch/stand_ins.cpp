#include "torch/stand_ins.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>

#include "core/element.h"
#include "gridwarp/embedding_bag.h"
#include "gridwarp/grid_sample.h"

namespace gridwarp::python::aten {
namespace {

// In the order of PyTorch's numbers.
constexpr std::array kModes{Mode::linear, Mode::nearest, Mode::cubic};
constexpr std::array kPaddings{Padding::zeros, Padding::border, Padding::reflection};
constexpr std::array kBagModes{BagMode::sum, BagMode::mean, BagMode::max};

// The only options that PyTorch sends to cuDNN.
constexpr GridSampleOptions kCudnnOptions{Mode::linear, Padding::zeros, true};

// What PyTorch refuses goes to PyTorch, even where gridwarp could do it.
void require(bool is_covered, const char* reason) {
  if (!is_covered) throw NotCovered(reason);
}

template <class Choice>
Choice numbered(const std::array<Choice, 3>& choices, std::int64_t number) {
  require(number >= 0 && number < std::ssize(choices), "mode");
  return choices[number];
}

ConstView read(Caller& caller, const char* name, int position) {
  try {
    return caller.view_of(name, caller.tensor(position));
  } catch (const TypeError&) {
    throw NotCovered("data type");
  }
}

std::optional<ConstView> read_optional(Caller& caller, const char* name, int position) {
  if (caller.tensor(position) == nullptr) return std::nullopt;
  return read(caller, name, position);
}

Tensor zeros(Caller& caller, DType dtype, const Dims& shape) {
  const Tensor tensor = caller.empty(dtype, shape);
  std::size_t bytes = size_of(dtype);
  for (const std::int64_t size : shape) bytes *= size;
  if (bytes == 0) return tensor;
  if (tensor.view.device.kind == DeviceKind::cpu) {
    std::memset(tensor.view.data, 0, bytes);
  } else {
    caller.apply("zero_", "", {tensor.handle});
  }
  return tensor;
}

// Sampling

struct Sampled {
  ConstView input;
  ConstView grid;
};

Sampled read_sampled(Caller& caller, int first, int rank) {
  Sampled sampled{read(caller, "input", first), read(caller, "grid", first + 1)};
  const auto& [input, grid] = sampled;
  require(is_floating(input.dtype) && grid.dtype == input.dtype, "data type");
  require(input.shape.size() == rank + 2 && grid.shape.size() == rank + 2, "shape");
  require(grid.shape[rank + 1] == rank && input.shape[0] == grid.shape[0], "shape");
  require(std::count(input.shape.begin() + 2, input.shape.end(), 0) == 0, "shape");
  return sampled;
}

GridSampleOptions read_sample_options(Caller& caller, int first) {
  return {numbered(kModes, caller.integer(first)), numbered(kPaddings, caller.integer(first + 1)),
          caller.flag(first + 2)};
}

Results sample(Caller& caller, const Sampled& in, const GridSampleOptions& options) {
  const Tensor output = caller.empty(in.input.dtype, grid_sample_output_shape(in.input, in.grid));
  const auto kernel = [&](const Context& context) {
    grid_sample(in.input, in.grid, output.view, options, context);
  };
  caller.run(Needs::nothing, std::cref(kernel));
  return {output.handle};
}

Results sample_backward(Caller& caller, const ConstView& upstream, const Sampled& in,
                        const GridSampleOptions& options, std::array<bool, 2> mask) {
  const auto [need_input, need_grid] = mask;
  const Tensor to_input = need_input ? caller.empty(in.input.dtype, in.input.shape) : Tensor{};
  // PyTorch returns a grid gradient even when it is masked off.
  const Tensor to_grid = need_grid ? caller.empty(in.grid.dtype, in.grid.shape)
                                   : zeros(caller, in.grid.dtype, in.grid.shape);
  GridSampleGradients gradients;
  if (need_input) gradients.input = to_input.view;
  if (need_grid) gradients.grid = to_grid.view;
  const auto kernel = [&](const Context& context) {
    grid_sample_backward(upstream, in.input, in.grid, gradients, options, context);
  };
  caller.run(need_input ? Needs::determinism : Needs::nothing, std::cref(kernel));
  return {to_input.handle, to_grid.handle};
}

// (input, grid, interpolation_mode, padding_mode, align_corners)
template <int kRank>
Results grid_sampler(Caller& caller) {
  const Sampled sampled = read_sampled(caller, 0, kRank);
  return sample(caller, sampled, read_sample_options(caller, 2));
}

// (grad_output, input, grid, interpolation_mode, padding_mode, align_corners, output_mask)
template <int kRank>
Results grid_sampler_backward(Caller& caller) {
  const Sampled sampled = read_sampled(caller, 1, kRank);
  return sample_backward(caller, read(caller, "grad_output", 0), sampled,
                         read_sample_options(caller, 3), caller.mask(6));
}

// (self, grid)
Results cudnn_grid_sampler(Caller& caller) {
  return sample(caller, read_sampled(caller, 0, 2), kCudnnOptions);
}

// (self, grid, grad_output)
Results cudnn_grid_sampler_backward(Caller& caller) {
  const Sampled sampled = read_sampled(caller, 0, 2);
  return sample_backward(caller, read(caller, "grad_output", 2), sampled, kCudnnOptions,
                         {true, true});
}

// Bags

// The offsets follow the indices. `values` is the table, or the gradient of the output.
Bags read_indices(Caller& caller, int first, const ConstView& values) {
  const ConstView indices = read(caller, "input", first);
  const ConstView offsets = read(caller, "offsets", first + 1);
  const auto is_index = [](DType dtype) { return dtype == DType::int32 || dtype == DType::int64; };
  require(is_floating(values.dtype), "data type");
  require(is_index(indices.dtype) && is_index(offsets.dtype), "index type");
  require(values.shape.size() == 2 && indices.shape.size() == 1 && offsets.shape.size() == 1,
          "shape");
  return {indices, offsets};
}

// NOLINTNEXTLINE(bugprone-unchecked-optional-access): read_indices() always sets them
const ConstView& offsets_of(const Bags& bags) { return *bags.offsets; }

std::optional<std::int64_t> read_padding(Caller& caller, int position) {
  const std::int64_t row = caller.integer(position);
  return row < 0 ? std::nullopt : std::optional(row);
}

// The backward operators are not told of include_last_offset.
bool has_last_offset(const Bags& bags, const ConstView& upstream) {
  return offsets_of(bags).shape[0] > upstream.shape[0];
}

// Stands in for an array whose values are not read, by repeating one element of `like`.
ConstView shape_only(Caller& caller, const ConstView& like, const Dims& shape) {
  const bool is_empty = std::ranges::count(like.shape, 0) > 0;
  ConstView view = is_empty ? caller.empty(like.dtype, {1}).view : like;
  view.shape = view.strides = shape;
  for (int axis = 0; axis < shape.size(); ++axis) view.strides[axis] = 0;
  return view;
}

// PyTorch's backward may get offset2bag, and would read out of bounds for the -1 of "no bag". That
// becomes the last bag, which is -1 modulo their count.
void replace_no_bag(Caller& caller, const Tensor& offset2bag, std::int64_t bags) {
  caller.apply("remainder_", "Tensor",
               {offset2bag.handle, Number{std::max<std::int64_t>(bags, 1)}});
}

// (weight, indices, offsets, scale_grad_by_freq, mode, sparse, per_sample_weights,
//  include_last_offset, padding_idx)
//
// The results after the first have the shapes of PyTorch's, which its compiler relies on. Those
// differ between the CPU and the other devices.
template <bool kIsForBackward>
Results pool(Caller& caller) {
  const EmbeddingBagOptions options{numbered(kBagModes, caller.integer(4)), caller.flag(7),
                                    read_padding(caller, 8)};
  const ConstView table = read(caller, "weight", 0);
  Bags bags = read_indices(caller, 1, table);
  const std::int64_t offsets = offsets_of(bags).shape[0];
  const std::int64_t count = offsets - (options.include_last_offset ? 1 : 0);
  require(count >= 0 && options.padding_idx.value_or(-1) < table.shape[0], "shape");
  const auto& weights = bags.per_sample_weights = read_optional(caller, "per_sample_weights", 6);
  const bool is_sum = options.mode == BagMode::sum;
  require(
      !weights || (is_sum && weights->dtype == table.dtype && weights->shape == bags.indices.shape),
      "per-sample weights");

  const bool is_on_cpu = table.device.kind == DeviceKind::cpu;
  const bool is_fast_sum = is_on_cpu && is_sum && table.dtype != DType::float64 &&
                           table.strides[1] == 1 && !options.padding_idx &&
                           (!weights || weights->strides[0] == 1);
  const DType integers =
      bags.indices.dtype == offsets_of(bags).dtype ? bags.indices.dtype : DType::int64;
  const Dims shape{count, table.shape[1]};
  const Tensor output = caller.empty(table.dtype, shape);
  EmbeddingBagOutputs outputs{output.view};

  const Tensor offset2bag = caller.empty(integers, {is_fast_sum ? 0 : bags.indices.shape[0]});
  if (!is_fast_sum) outputs.offset2bag = offset2bag.view;

  const Dims sizes{is_on_cpu && kIsForBackward ? count : offsets};
  const bool has_sizes = !is_on_cpu || !is_sum;
  const Tensor bag_size = has_sizes && sizes[0] == count ? caller.empty(integers, sizes)
                                                         : zeros(caller, integers, sizes);
  if (has_sizes) {
    outputs.bag_size = bag_size.view;
    outputs.bag_size->shape = {count};
  }

  const bool is_max = options.mode == BagMode::max;
  const Tensor winners =
      is_max ? caller.empty(integers, shape) : zeros(caller, integers, {is_on_cpu ? count : 0});
  if (is_max) outputs.max_indices = winners.view;

  const auto kernel = [&](const Context& context) {
    embedding_bag(table, bags, outputs, options, context);
  };
  caller.run(Needs::fault_word, std::cref(kernel));
  if (options.include_last_offset && !is_fast_sum) replace_no_bag(caller, offset2bag, count);
  return {output.handle, offset2bag.handle, bag_size.handle, winners.handle};
}

// The tensors of a sparse gradient, made once the kernel knows their length.
class SparseTensors {
 public:
  SparseTensors(Caller& caller, const ConstView& table) : caller_(caller), table_(table) {}

  SparseRows make(std::int64_t count) {
    rows_ = caller_.empty(DType::int64, {1, count});
    values_ = caller_.empty(table_.dtype, {count, table_.shape[1]});
    SparseRows made{rows_.view, values_.view};
    made.rows.shape = {count};
    made.rows.strides = {1};
    if (table_.device.kind != DeviceKind::cpu) {
      used_ = caller_.empty(DType::int64, {1});
      made.used = used_.view;
    }
    return made;
  }

  Handle coalesced() {
    Handle rows = rows_.handle;
    Handle values = values_.handle;
    if (used_.handle != nullptr) {  // a device has had room for the most rows that there could be
      const std::int64_t used = caller_.item(used_.handle);
      rows = caller_.apply("narrow", "", {rows, std::int64_t{1}, std::int64_t{0}, used});
      values = caller_.apply("narrow", "", {values, std::int64_t{0}, std::int64_t{0}, used});
    }
    Handle absent = nullptr;
    Handle sparse =
        caller_.apply("_sparse_coo_tensor_unsafe", "",
                      {rows, values, table_.shape, absent, absent, absent, absent, absent});
    return caller_.apply("_coalesced_", "", {sparse, true});
  }

 private:
  Caller& caller_;
  const ConstView& table_;
  Tensor rows_;
  Tensor values_;
  Tensor used_;
};

// (grad, indices, offsets, offset2bag, bag_size, maximum_indices, num_weights, scale_grad_by_freq,
//  mode, sparse, per_sample_weights, padding_idx)
Results pool_backward(Caller& caller) {
  const BagMode mode = numbered(kBagModes, caller.integer(8));
  const ConstView upstream = read(caller, "grad_output", 0);
  Bags bags = read_indices(caller, 1, upstream);
  bags.per_sample_weights = read_optional(caller, "per_sample_weights", 10);
  const EmbeddingBagOptions options{mode, has_last_offset(bags, upstream), read_padding(caller, 11),
                                    caller.flag(7) && mode != BagMode::max};
  std::optional<ConstView> winners;
  if (mode == BagMode::max) winners = read(caller, "max_indices", 5);
  const ConstView table = shape_only(caller, upstream, {caller.integer(6), upstream.shape[1]});

  EmbeddingBagGradients gradients;
  SparseTensors sparse(caller, table);
  Tensor dense;
  if (caller.flag(9)) {
    gradients.sparse_weight = [&](std::int64_t count) { return sparse.make(count); };
  } else {
    dense = caller.empty(table.dtype, table.shape);
    gradients.weight = dense.view;
  }
  const auto kernel = [&](const Context& context) {
    embedding_bag_backward(upstream, table, bags, winners, gradients, options, context);
  };
  caller.run(Needs::fault_word, std::cref(kernel));
  return {gradients.weight ? dense.handle : sparse.coalesced()};
}

// (grad, weight, indices, offsets, offset2bag, mode, padding_idx)
Results pool_weights_backward(Caller& caller) {
  require(numbered(kBagModes, caller.integer(5)) == BagMode::sum, "mode");
  const ConstView upstream = read(caller, "grad_output", 0);
  const ConstView table = read(caller, "weight", 1);
  Bags bags = read_indices(caller, 2, upstream);
  require(upstream.dtype == table.dtype, "data type");
  bags.per_sample_weights = shape_only(caller, table, bags.indices.shape);
  const EmbeddingBagOptions options{BagMode::sum, has_last_offset(bags, upstream),
                                    read_padding(caller, 6)};
  const Tensor gradient = caller.empty(table.dtype, bags.indices.shape);
  const auto kernel = [&](const Context& context) {
    embedding_bag_backward(upstream, table, bags, std::nullopt,
                           {.per_sample_weights = gradient.view}, options, context);
  };
  caller.run(Needs::fault_word, std::cref(kernel));
  return {gradient.handle};
}

}  // namespace

const std::array<StandIn, 10> kStandIns{{
    {"grid_sampler_2d", "TTiib", 1, grid_sampler<2>},
    {"grid_sampler_3d", "TTiib", 1, grid_sampler<3>},
    {"grid_sampler_2d_backward", "TTTiibM", 2, grid_sampler_backward<2>},
    {"grid_sampler_3d_backward", "TTTiibM", 2, grid_sampler_backward<3>},
    {"cudnn_grid_sampler", "TT", 1, cudnn_grid_sampler},
    {"cudnn_grid_sampler_backward", "TTT", 2, cudnn_grid_sampler_backward},
    {"_embedding_bag", "TTTbibObi", 4, pool<true>},
    {"_embedding_bag_forward_only", "TTTbibObi", 4, pool<false>},
    {"_embedding_bag_backward", "TTTTTTibibOi", 1, pool_backward},
    {"_embedding_bag_per_sample_weights_backward", "TTTTTii", 1, pool_weights_backward},
}};

std::size_t index_of_stand_in(std::string_view name) {
  const auto* const found = std::ranges::find(kStandIns, name, &StandIn::name);
  if (found == kStandIns.end()) throw ArgumentError("nothing stands in for " + std::string(name));
  return found - kStandIns.begin();
}

}  // namespace gridwarp::python::aten
