// Makes the data of one case, and runs it.
#include "conformance/embedding_bag_case.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "conformance/judge.h"
#include "core/packed.h"
#include "gridwarp/quantized.h"

namespace gridwarp::conformance {
namespace {

using reference::Sums;
using reference::Tensor;

// Owns the arrays of a Bags.
struct BagArrays {
  BagArrays(const EmbeddingBagCase& spec, Random& random) {
    std::vector<std::int64_t> starts(spec.bag_sizes.size() + 1);
    std::partial_sum(spec.bag_sizes.begin(), spec.bag_sizes.end(), starts.begin() + 1);
    const std::int64_t count = std::ssize(spec.bag_sizes);
    const Dims shape = spec.is_2d ? Dims{count, count == 0 ? 3 : spec.bag_sizes[0]}
                                  : Dims{starts.back() + spec.stray_indices};
    const auto rows = static_cast<double>(spec.table_shape[0]);
    bags.indices = add(spec.index_type, shape, spec.index_layout, [&](std::int64_t at) {
      if (at >= starts.back()) return -7.0;
      return std::floor(rows * std::pow(random.between(0, 1), spec.skewed ? 12 : 1));
    });
    if (!spec.is_2d) {
      bags.offsets = add(spec.offset_type, {count + (spec.options.include_last_offset ? 1 : 0)},
                         spec.index_layout,
                         [&](std::int64_t bag) { return static_cast<double>(starts[bag]); });
    }
    if (spec.weight_type) {
      bags.per_sample_weights = add(*spec.weight_type, shape, spec.index_layout,
                                    [&](std::int64_t) { return random.between(-1, 2); });
    }
  }

  View add(DType dtype, const Dims& shape, Layout layout,
           const std::function<double(std::int64_t)>& value_at) {
    return arrays.emplace_back(dtype, shape, layout, value_at).view();
  }

  std::vector<Array> arrays;
  Bags bags;
};

}  // namespace

std::pair<Tensor, Sums> used_rows(const reference::EmbeddingBagResults& exact,
                                  std::int64_t columns) {
  Tensor rows;
  Sums values;
  for (std::int64_t row = 0; row < exact.uses.shape[0]; ++row) {
    if (exact.uses.values[row] == 0) continue;
    rows.values.push_back(static_cast<double>(row));
    for (const auto part : {&Sums::value, &Sums::magnitude, &Sums::terms}) {
      const auto first = (exact.grad_weight.*part).values.begin() + row * columns;
      (values.*part).values.insert((values.*part).values.end(), first, first + columns);
    }
  }
  rows.shape = {std::ssize(rows.values)};
  values.value.shape = {rows.shape[0], columns};
  return {rows, values};
}

Array packed_table(const Dims& shape, int bits, Layout layout, Random& random) {
  Array table(DType::uint8, quantized_shape(shape, bits), layout,
              [&](std::int64_t) { return static_cast<double>(random.below(256)); });
  const View& view = table.view();
  const auto multiple_of = [&](float step) { return static_cast<float>(random.below(200)) * step; };
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    visit_bits(bits, [&](auto constant) {
      PackedRow<constant>{static_cast<std::byte*>(view.data) + row * view.strides[0],
                          view.strides[1], shape[1]}
          .set_scaling({multiple_of(std::ldexp(1.0F, -bits - 5)), multiple_of(-0x1p-6F)});
    });
  }
  return table;
}

Failures EmbeddingBagCase::run(std::span<const Target> targets) const {
  Random random(seed);
  // Coarse values in max mode, so that there are ties.
  const auto data = [&](std::int64_t) {
    if (non_finite_data && random.below(40) == 0)
      return random.pick({std::nan(""), kInfinity, -kInfinity});
    const double value = random.between(-2, 2);
    return options.mode == BagMode::max ? std::round(value * 16) / 16 : value;
  };
  const Array table = options.bits == 0
                          ? Array(table_type, table_shape, table_layout, data)
                          : packed_table(table_shape, options.bits, table_layout, random);
  const BagArrays arrays(*this, random);
  const Bags& bags = arrays.bags;
  const Dims shape = embedding_bag_output_shape(table.view(), bags, options);
  const Array upstream(table_type, shape, output_layout, data);

  const auto exact = reference::embedding_bag(table.view(), bags, upstream.view(), options);
  const auto [rows, row_values] = used_rows(exact, shape[1]);
  const DType summed = sum_type(table_type, table_type);
  const Expected output(exact.output, table_type, summed);
  const Expected dense(exact.grad_weight, table_type, summed);
  const Expected sparse(row_values, table_type, summed);
  const Expected per_sample(exact.grad_per_sample_weights, weight_type.value_or(table_type),
                            summed);
  const bool is_max = options.mode == BagMode::max;

  Judge judge;
  for (const Target& target : targets) {
    Array pooled(table_type, shape, output_layout);
    Array offset2bag(index_type, exact.offset2bag.shape, index_layout);
    Array bag_size(index_type, exact.bag_size.shape, index_layout);
    Array winners(index_type, shape, output_layout);
    const auto if_max = is_max ? std::optional(winners.view()) : std::nullopt;
    embedding_bag(table.view(), bags, {pooled.view(), offset2bag.view(), bag_size.view(), if_max},
                  options, target.context);
    Array alone(table_type, shape, output_layout);
    embedding_bag(table.view(), bags, {alone.view()}, options, target.context);

    Array grad_table(table_type, table_shape, table_layout);
    Array grad_weights(weight_type.value_or(table_type), bags.indices.shape, index_layout);
    EmbeddingBagGradients gradients;
    if (options.bits == 0) gradients.weight = grad_table.view();
    if (weight_type) gradients.per_sample_weights = grad_weights.view();
    embedding_bag_backward(upstream.view(), table.view(), bags, if_max, gradients, options,
                           target.context);

    judge.check(target, "output", std::move(pooled), output);
    judge.check(target, "output alone", std::move(alone), output);
    judge.check(target, "offset2bag", std::move(offset2bag), Expected(exact.offset2bag));
    judge.check(target, "bag_size", std::move(bag_size), Expected(exact.bag_size));
    if (is_max) judge.check(target, "max_indices", std::move(winners), Expected(exact.max_indices));
    if (weight_type)
      judge.check(target, "grad_per_sample_weights", std::move(grad_weights), per_sample);
    if (options.bits != 0) continue;

    Array grad_rows(index_type, rows.shape, index_layout);
    Array grad_values(table_type, row_values.value.shape, table_layout);
    const auto give_rows = [&](std::int64_t) {
      return SparseRows{grad_rows.view(), grad_values.view()};
    };
    embedding_bag_backward(upstream.view(), table.view(), bags, std::nullopt,
                           {.sparse_weight = give_rows}, options, target.context);
    judge.check(target, "grad_weight", std::move(grad_table), dense);
    judge.check(target, "sparse rows", std::move(grad_rows), Expected(rows));
    judge.check(target, "sparse values", std::move(grad_values), sparse);
  }
  return judge.failures();
}

}  // namespace gridwarp::conformance
