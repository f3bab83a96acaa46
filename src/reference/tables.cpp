#include "reference/tables.h"

#include <array>
#include <cmath>

namespace gridwarp::reference {
namespace {

// The elements [first, first + count) of one axis. The view's strides may be left out.
ConstView narrowed(ConstView view, int axis, std::int64_t first, std::int64_t count) {
  if (view.strides.empty())
    view.strides = view.shape.size() == 1 ? Dims{1} : Dims{view.shape[1], 1};
  view.shape[axis] = count;
  if (first > 0 && element_count(view.shape) > 0) {
    view.data =
        static_cast<const std::byte*>(view.data) + first * view.strides[axis] * size_of(view.dtype);
  }
  return view;
}

void copy_sum(const Sums& from, std::int64_t index, Sums& to, std::int64_t target) {
  for (const auto part : {&Sums::value, &Sums::magnitude, &Sums::terms})
    (to.*part).values[target] = (from.*part).values[index];
}

Sums as_sums(const ConstView& view) {
  Sums sums(view.shape);
  std::int64_t index = 0;
  for (const double value : Tensor(view).values) sums.add(index++, value, std::abs(value));
  return sums;
}

}  // namespace

Sums table_entries(const ConstView& weight, int bits) {
  if (bits == 0) return as_sums(weight);
  const Tensor bytes(weight);
  const DType number = bits == 8 ? DType::float32 : DType::float16;
  const std::int64_t trailer = std::int64_t{2} * size_of(number);
  const std::int64_t columns = (weight.shape[1] - trailer) * 8 / bits;
  Sums entries({weight.shape[0], columns});
  for (std::int64_t row = 0; row < weight.shape[0]; ++row) {
    const auto byte = [&](std::int64_t at) {
      return static_cast<std::uint8_t>(bytes.values[row * weight.shape[1] + at]);
    };
    std::array<float, 2> floats{};
    std::array<std::uint16_t, 2> halves{};
    void* const numbers = bits == 8 ? static_cast<void*>(floats.data()) : halves.data();
    for (std::int64_t at = 0; at < trailer; ++at)
      static_cast<std::uint8_t*>(numbers)[at] = byte(weight.shape[1] - trailer + at);
    const std::vector<double> scaling = Tensor(ConstView{numbers, number, {2}}).values;
    for (std::int64_t column = 0; column < columns; ++column) {
      const int pair = byte(column / 2);
      const int code = bits == 8 ? byte(column) : column % 2 == 0 ? pair % 16 : pair / 16;
      for (const double term : {code * scaling[0], scaling[1]})
        entries.add(row * columns + column, term, std::abs(term));
    }
  }
  return entries;
}

EmbeddingBagsResults embedding_bags(std::span<const Table> tables, const Bags& bags,
                                    const ConstView& grad_output,
                                    const EmbeddingBagsOptions& options) {
  const std::vector<double> offsets = Tensor(bags.offsets.value_or(ConstView{})).values;
  const std::int64_t count = grad_output.shape[0];
  EmbeddingBagsResults results{Sums(grad_output.shape), Sums(bags.indices.shape), {}};
  std::int64_t first_column = 0;
  for (const auto& [weight, bits] : tables) {
    const auto own_offsets = offsets.begin() + std::ssize(results.tables) * count;
    const auto first = std::llround(own_offsets[0]);
    const auto length = std::llround(own_offsets[count]) - first;
    std::vector<std::int64_t> starts(count);
    for (std::int64_t bag = 0; bag < count; ++bag)
      starts[bag] = std::llround(own_offsets[bag]) - first;
    Bags own{narrowed(bags.indices, 0, first, length),
             ConstView{starts.data(), DType::int64, {count}}};
    if (bags.per_sample_weights)
      own.per_sample_weights = narrowed(*bags.per_sample_weights, 0, first, length);

    const std::int64_t columns = table_entries(weight, bits).value.shape[1];
    const EmbeddingBagResults& one = results.tables.emplace_back(
        embedding_bag(weight, own, narrowed(grad_output, 1, first_column, columns),
                      {.mode = options.mode, .bits = bits}));
    for (std::int64_t at = 0; at < count * columns; ++at) {
      copy_sum(one.output, at, results.output,
               at / columns * grad_output.shape[1] + first_column + at % columns);
    }
    for (std::int64_t at = 0; at < length; ++at)
      copy_sum(one.grad_per_sample_weights, at, results.grad_per_sample_weights, first + at);
    first_column += columns;
  }
  return results;
}

// The size of a step is its derivative by each input that has errors, times that input's size.
UpdateResults update(const TableUpdate& step, const EmbeddingBagResults& gradient) {
  UpdateResults results{as_sums(step.weight), step.state ? as_sums(*step.state) : Sums()};
  const Sums& sums = gradient.grad_weight;
  const std::int64_t columns = step.weight.shape[1];
  const bool is_rowwise = step.optimizer == Optimizer::rowwise_adagrad;
  const double share = is_rowwise ? 1 / static_cast<double>(columns) : 1;
  for (std::int64_t row = 0; row < step.weight.shape[0]; ++row) {
    if (gradient.uses.values[row] == 0) continue;
    for (std::int64_t at = row * columns; at < (row + 1) * columns && step.state; ++at) {
      const double value = sums.value.values[at];
      results.state.add(is_rowwise ? row : at, share * value * value,
                        2 * share * std::abs(value) * sums.magnitude.values[at]);
    }
    for (std::int64_t at = row * columns; at < (row + 1) * columns; ++at) {
      const double value = sums.value.values[at];
      double size = sums.magnitude.values[at];
      double rate = step.lr;
      if (step.state) {
        const std::int64_t slot = is_rowwise ? row : at;
        const double state = results.state.value.values[slot];
        rate /= std::sqrt(state) + step.eps;
        if (state > 0) size += std::abs(value) * results.state.magnitude.values[slot] / (2 * state);
      }
      results.weight.add(at, -rate * value, rate * size);
    }
  }
  return results;
}

}  // namespace gridwarp::reference
