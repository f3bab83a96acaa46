// One random call of embedding_bags and its backward, on tables that quantize() may have made.
#pragma once

#include "conformance/tolerance.h"
#include "fuzz/arrays.h"
#include "reference/tables.h"

namespace gridwarp::testing {

class FuzzedTables {
 public:
  FuzzedTables(std::uint64_t seed, const Context& context)
      : random_(seed), arrays_(random_), context_(context) {}

  void call() {
    dtype_ = random_.pick({DType::float32, DType::float32, DType::float64, DType::bfloat16});
    bags_each_ = random_.below(6);
    for (std::int64_t left = 1 + random_.below(4); left > 0; --left) add_table();
    const EmbeddingBagsOptions options{choice<BagMode>(3)};
    const DType integer = random_.pick({DType::int32, DType::int64});
    Bags bags{list(integer, indices_), list(integer, offsets_)};
    if (options.mode != BagMode::max && random_.below(2) == 0)
      bags.per_sample_weights = values(output_type_, {std::ssize(indices_)});
    const Dims shape{bags_each_, columns_};
    const View upstream = values(output_type_, shape);
    const View output = arrays_.output(output_type_, shape);
    EmbeddingBagsGradients gradients{gradients_};
    if (bags.per_sample_weights)
      gradients.per_sample_weights = arrays_.output(output_type_, {std::ssize(indices_)});

    // The backward changes tables, so the reference comes first.
    std::optional<reference::EmbeddingBagsResults> exact;
    std::vector<reference::UpdateResults> updates(tables_.size());
    if (!arrays_.is_spoiled()) exact = reference::embedding_bags(tables_, bags, upstream, options);
    for (std::size_t at = 0; at < tables_.size() && exact; ++at) {
      if (const auto& update = gradients_[at].update)
        updates[at] = reference::update(*update, exact->tables[at]);
    }
    arrays_.attempt([&] { embedding_bags(tables_, bags, output, options, context_); });
    arrays_.attempt(
        [&] { embedding_bags_backward(upstream, tables_, bags, gradients, options, context_); });
    if (!exact) return;
    expect_sums(exact->output, output);
    expect_sums(exact->grad_per_sample_weights, gradients.per_sample_weights);
    for (std::size_t at = 0; at < tables_.size(); ++at) {
      expect_sums(exact->tables[at].grad_weight, gradients_[at].weight);
      if (const auto& update = gradients_[at].update) {
        expect_sums(updates[at].weight, update->weight);
        expect_sums(updates[at].state, update->state);
      }
    }
  }

 private:
  template <class Enum>
  Enum choice(int count) {
    return static_cast<Enum>(random_.below(arrays_.spoils() ? 256 : count));
  }

  View values(DType dtype, const Dims& shape) {
    return arrays_.input(dtype, shape, [this] { return random_.between(-2, 2); }, false);
  }

  // An array that may be written, with these values in C order.
  View filled(DType dtype, const Dims& shape, const std::function<double(std::size_t)>& value_at) {
    const bool was_sound = !arrays_.is_spoiled();
    const View view = arrays_.output(dtype, shape);
    if (!was_sound || arrays_.is_spoiled()) return view;
    std::size_t index = 0;
    for (const std::int64_t offset : reference::offsets_of(view)) {
      const std::uint64_t bits = bits_of(value_at(index++), dtype);
      std::memcpy(static_cast<std::byte*>(view.data) + offset * size_of(dtype), &bits,
                  size_of(dtype));
    }
    return view;
  }

  View list(DType integer, std::vector<double> items) {
    const bool is_bad = random_.below(2) == 0;
    const View view = filled(integer, {std::ssize(items)}, [&](auto at) { return items[at]; });
    if (!is_bad || !arrays_.spoils()) return view;
    return arrays_.input(
        integer, {std::ssize(items)},
        [&] { return random_.pick({0.0, 0.0, 1.0, 30.0, -1.0, 1e18}); }, false);
  }

  void add_table() {
    const bool is_mixed = dtype_ != DType::float64 && random_.below(2) == 0;
    const DType dtype = is_mixed ? random_.pick({DType::float16, DType::float32}) : dtype_;
    const int bits = arrays_.spoils() ? 3 : is_mixed ? random_.pick({0, 8, 4}) : 0;
    const Dims shape{1 + random_.below(20), random_.below(40) * (bits == 4 ? 2 : 1)};
    const View weight = filled(dtype, shape, [&](auto) { return random_.between(-2, 2); });
    tables_.push_back({bits == 0 ? weight : packed(weight, shape, bits), bits});
    gradients_.push_back(bits == 0 || arrays_.spoils() ? gradient_for(weight, dtype, shape)
                                                       : TableGradient{});
    const DType own = bits == 0 ? dtype : DType::float32;
    output_type_ = tables_.size() == 1 || own == output_type_ ? own : DType::float32;
    columns_ += shape[1];
    for (std::int64_t bag = 0; bag < bags_each_; ++bag) {
      for (std::int64_t left = random_.below(random_.pick({2, 9, 70})); left > 0; --left)
        indices_.push_back(static_cast<double>(random_.below(shape[0])));
      offsets_.push_back(static_cast<double>(indices_.size()));
    }
  }

  View packed(const View& weight, const Dims& shape, int bits) {
    const View bytes = arrays_.output(DType::uint8, quantized_shape(shape, bits == 4 ? 4 : 8));
    const View restored = arrays_.output(DType::float32, shape);
    arrays_.attempt([&] { quantize(weight, bits, bytes, context_); });
    arrays_.attempt([&] { dequantize(bytes, bits, restored, context_); });
    if (arrays_.is_spoiled()) return bytes;
    expect_sums(reference::table_entries(bytes, bits), restored);
    // Half of a step over the range of 4, and at 4 bits the rounding of the scale and the bias.
    const double allowed = bits == 8 ? 2.001 / 255 : 2.02 / 15;
    const std::vector<double> before = reference::Tensor(ConstView(weight)).values;
    const std::vector<double> after = reference::Tensor(ConstView(restored)).values;
    for (std::size_t at = 0; at < before.size(); ++at) EXPECT_NEAR(after[at], before[at], allowed);
    return bytes;
  }

  TableGradient gradient_for(const View& weight, DType dtype, const Dims& shape) {
    const std::int64_t kind = random_.below(4);
    if (kind == 0) return {};
    if (kind == 1) return {arrays_.output(dtype, shape)};
    TableUpdate update{weight, {}, choice<Optimizer>(3), arrays_.spoils() ? -1 : 0.25};
    if (update.optimizer != Optimizer::sgd || arrays_.spoils())
      update.state =
          arrays_.output(dtype, update.optimizer == Optimizer::adagrad ? shape : Dims{shape[0]});
    return {.update = update};
  }

  void expect_sums(const reference::Sums& exact, const std::optional<View>& result) const {
    if (!result) return;
    const conformance::Expected expected(exact, result->dtype,
                                         conformance::sum_type(dtype_, dtype_));
    EXPECT_EQ(expected.mismatch(*result), "");
  }

  Random random_;
  FuzzedArrays arrays_;
  Context context_;
  DType dtype_ = DType::float32;
  DType output_type_ = DType::float32;
  std::int64_t bags_each_ = 0;
  std::int64_t columns_ = 0;
  std::vector<Table> tables_;
  std::vector<TableGradient> gradients_;
  std::vector<double> indices_;
  std::vector<double> offsets_{0};
};

}  // namespace gridwarp::testing
