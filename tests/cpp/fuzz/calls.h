// One random call of each kind. A valid one must meet the reference. Any other must succeed, or
// else throw an ArgumentError and write nothing.
#pragma once

#include <cmath>
#include <limits>

#include "conformance/critical.h"
#include "conformance/tolerance.h"
#include "fuzz/arrays.h"
#include "gridwarp/parts.h"
#include "reference/deformable_attention.h"
#include "reference/embedding_bag.h"
#include "reference/pixels.h"

namespace gridwarp::testing {

class FuzzedCalls {
 public:
  FuzzedCalls(std::uint64_t seed, const Context& context)
      : random_(seed), arrays_(random_), context_(context) {}

  void call_grid_sample() {
    choose_sampling();
    const GridSampleOptions options{mode_, padding_, random_.below(2) == 0, fill_};
    const View grid = coordinates(map_batch_, 0, random_.pick({0.9, 1.5}));
    const View upstream = values_like(output_shape_);
    const View output = arrays_.output(dtype_, output_shape_);
    const GridSampleGradients gradients{
        arrays_.output(dtype_, input_shape_),
        arrays_.output(coordinate_type_, coordinates_shape(map_batch_))};
    arrays_.attempt([&] { grid_sample(input_, grid, output, options, context_); });
    arrays_.attempt(
        [&] { grid_sample_backward(upstream, input_, grid, gradients, options, context_); });
    if (has_reference())
      expect_samples(reference::grid_sample(input_, grid, upstream, options), output, gradients);
  }

  void call_pixel_functions() {
    const PixelOptions options = choose_pixel_sampling();
    Map map{random_.pick({Indexing::xy, Indexing::ij})};
    const std::int64_t kind = random_.below(4);
    if (kind == 0 || arrays_.spoils()) map.points = coordinates(map_batch_, 3, 5);
    if (kind % 2 == 1) map.displacement = coordinates(map_batch_, 0, random_.pick({1, 9}));
    // The type of a matrix has no say in the precision.
    if (kind == 2) coordinate_type_ = DType::float32;
    const Dims matrix_shape{map_batch_, rank_ + random_.below(2), rank_ + 1};
    if (kind >= 2) map.matrix = arrays_.input(DType::float64, matrix_shape, numbers(0.5, 0.75, 8));
    // Its last row may come near 0, and leave a position with few exact bits.
    is_wild_ = is_wild_ || (map.matrix && matrix_shape[1] > rank_);
    const View upstream = values_like(output_shape_);
    const View output = arrays_.output(dtype_, output_shape_);
    const PixelGradients gradients{arrays_.output(dtype_, input_shape_),
                                   arrays_.output(coordinate_type_, coordinates_shape(map_batch_))};
    arrays_.attempt([&] { resample(input_, map, output, options, context_); });
    arrays_.attempt(
        [&] { resample_backward(upstream, input_, map, gradients, options, context_); });
    if (has_reference())
      expect_samples(reference::resample(input_, map, upstream, options), output,
                     {gradients.input, gradients.positions});
    if (!is_floating(dtype_))
      arrays_.attempt([&] { resample(input_, map, output, {Mode::label, padding_}, context_); });

    // No output limits the points of these two, so a huge number would be valid, and take hours.
    if (arrays_.has_huge_size()) return;
    if (map.matrix) {
      MatrixGradients pulled{.matrix = arrays_.output(DType::float64, matrix_shape)};
      if (map.displacement)
        pulled.displacement = arrays_.output(coordinate_type_, coordinates_shape(map_batch_));
      arrays_.attempt([&] { matrix_backward(*gradients.positions, map, pulled, context_); });
    } else if (map.points) {
      Dims shape = input_shape_;
      shape[0] = output_shape_[0];
      const View sums = arrays_.output(dtype_, shape);
      arrays_.attempt([&] { splat(upstream, *map.points, map.indexing, sums, options, context_); });
    }
  }

  // The whole output as one part, from an excerpt that is cut down to what the boxes span.
  void call_parts() {
    const PixelOptions options = choose_pixel_sampling();
    Map map{random_.pick({Indexing::xy, Indexing::ij})};
    // A huge batch would be valid for find_reach(), which has no output to limit its work.
    map.displacement =
        arrays_.input(coordinate_type_, coordinates_shape(map_batch_),
                      numbers(random_.pick({0, 7}), random_.pick({1, 9}), 64), false);
    if (random_.below(2) == 0) {
      map.matrix = arrays_.input(DType::float64, {map_batch_, rank_, rank_ + 1},
                                 numbers(0.5, 0.75, 8), false);
    }
    WarpPart part{.dtype = dtype_};
    std::vector<std::vector<std::int64_t>> cuts(arrays_.spoils() ? random_.below(5) : rank_);
    for (int axis = 2; axis < rank_ + 2; ++axis) {
      part.input_size.push_back(arrays_.spoils() ? index_below(9) : input_shape_[axis]);
      part.origin.push_back(index_below(1));
      part.size.push_back(arrays_.spoils() ? random_.below(9) : output_shape_[axis]);
    }
    for (std::vector<std::int64_t>& positions : cuts) {
      for (std::int64_t at = random_.below(9); at < 40; at += 1 + random_.below(20))
        positions.push_back(arrays_.spoils() ? index_below(40) : at);
    }
    const View upstream = values_like(output_shape_);
    const View output = arrays_.output(dtype_, output_shape_);
    std::vector<Intervals> boxes;
    arrays_.attempt([&] { boxes = find_reach(part, map, cuts, options, context_); });

    std::vector<Intervals> kept;
    View excerpt = input_;
    for (int axis = 0; axis < rank_; ++axis) {
      Interval span = boxes.empty() ? Interval{0, 1} : boxes[0][axis];
      for (const Intervals& box : boxes)
        span = {std::min(span.start, box[axis].start), std::max(span.stop, box[axis].stop)};
      if (arrays_.is_spoiled()) {
        span = {index_below(1), arrays_.spoils() ? index_below(9) : input_shape_[axis + 2]};
      } else {
        excerpt.shape[axis + 2] = span.stop - span.start;
        const std::int64_t skipped = span.start * excerpt.strides[axis + 2] * size_of(dtype_);
        if (excerpt.data != nullptr) excerpt.data = static_cast<std::byte*>(excerpt.data) + skipped;
      }
      kept.push_back({span});
    }
    arrays_.attempt([&] { warp_part(part, excerpt, kept, map, output, options, context_); });
    if (has_reference())
      expect_sums(reference::resample(input_, map, upstream, options).output, output);
  }

  void call_embedding_bag() {
    dtype_ = floating_type();
    const Dims table{1 + random_.below(40), size_up_to(70)};
    const std::int64_t count = size_up_to(6);
    const bool has_offsets = random_.below(3) > 0;
    const Dims shape = has_offsets ? Dims{size_up_to(300)} : Dims{count, 1 + random_.below(40)};
    const EmbeddingBagOptions options{
        choice<BagMode>(3), has_offsets && random_.below(2) == 0,
        random_.below(2) == 0 ? std::optional(index_below(table[0])) : std::nullopt};
    const DType integer = random_.pick({DType::int32, DType::int64});
    const bool has_bad_indices = arrays_.spoils();
    Bags bags{arrays_.input(
        integer, shape,
        [&] { return has_bad_indices ? index_below(table[0]) : random_.below(table[0]); }, false)};
    std::vector<std::int64_t> offsets(count + (options.include_last_offset ? 1 : 0));
    for (std::size_t bag = 1; bag < offsets.size(); ++bag)
      offsets[bag] = offsets[bag - 1] +
                     index_below((shape[0] - offsets[bag - 1] % 1000) / 2 + 1) % (1LL << 40);
    if (has_offsets) bags.offsets = ConstView{offsets.data(), DType::int64, {std::ssize(offsets)}};
    if (options.mode != BagMode::max && random_.below(2) == 0)
      bags.per_sample_weights = values_like(shape);

    const View weight = values_like(table);
    const Dims pooled{count, table[1]};
    const View upstream = values_like(pooled);
    const EmbeddingBagOutputs outputs{arrays_.output(dtype_, pooled),
                                      arrays_.output(integer, {reference::element_count(shape)}),
                                      arrays_.output(integer, {count})};
    EmbeddingBagGradients gradients{arrays_.output(dtype_, table)};
    if (bags.per_sample_weights) gradients.per_sample_weights = arrays_.output(dtype_, shape);
    std::optional<ConstView> winners;
    if (arrays_.spoils()) winners = arrays_.input(integer, pooled, numbers(0, 100, 1));
    arrays_.attempt([&] { embedding_bag(weight, bags, outputs, options, context_); });
    arrays_.attempt([&] {
      embedding_bag_backward(upstream, weight, bags, winners, gradients, options, context_);
    });
    if (has_reference()) {
      const auto exact = reference::embedding_bag(weight, bags, upstream, options);
      expect_sums(exact.output, *outputs.output);
      expect_sums(exact.grad_weight, *gradients.weight);
      if (gradients.per_sample_weights)
        expect_sums(exact.grad_per_sample_weights, *gradients.per_sample_weights);
    }
    const View rows = arrays_.output(dtype_, table);
    arrays_.attempt(
        [&] { embedding_bag_renorm(rows, bags, 0.5, random_.pick({1, 2, 3}), options, context_); });
  }

  void call_deformable_attention() {
    dtype_ = floating_type();
    coordinate_type_ = floating_type();
    is_wild_ = random_.below(4) == 0;
    const int rank = random_.pick({2, 2, 3});
    std::vector<Dims> shapes(1 + random_.below(random_.pick({3, 3, 11})));
    std::vector<std::int64_t> counts(random_.below(2) * shapes.size());
    Dims value_shape{size_up_to(2), 0, size_up_to(3), size_up_to(random_.pick({8, 35}))};
    for (Dims& shape : shapes) {
      for (int axis = 0; axis < rank; ++axis) shape.push_back(1 + random_.below(6));
      value_shape[1] += reference::element_count(shape);
      if (arrays_.spoils()) shape[0] = index_below(3);
      if (arrays_.spoils()) shape.push_back(1);
    }
    Dims sample_shape{value_shape[0], size_up_to(40), value_shape[2], std::ssize(shapes)};
    if (counts.empty()) {
      sample_shape.push_back(size_up_to(9));
    } else {
      sample_shape[3] = 0;
    }
    for (std::int64_t& count : counts) {
      sample_shape[3] += count = size_up_to(9);
      if (arrays_.spoils()) count = index_below(3);
    }
    Dims location_shape = sample_shape;
    location_shape.push_back(rank);
    const Dims shape{value_shape[0], sample_shape[1], value_shape[2] * value_shape[3]};
    const Pyramid pyramid{shapes, counts};
    const View value = values_like(value_shape);
    const View locations = arrays_.input(coordinate_type_, location_shape, numbers(0.5, 0.75, 64));
    const View weights = arrays_.input(coordinate_type_, sample_shape, numbers(0, 1, 64));
    const View upstream = arrays_.input(dtype_, shape, numbers(0, 1, 64));
    const View output = arrays_.output(dtype_, shape);
    const AttentionGradients gradients{arrays_.output(dtype_, value_shape),
                                       arrays_.output(coordinate_type_, location_shape),
                                       arrays_.output(coordinate_type_, sample_shape)};
    arrays_.attempt(
        [&] { deformable_attention(value, pyramid, locations, weights, output, context_); });
    arrays_.attempt([&] {
      deformable_attention_backward(upstream, value, pyramid, locations, weights, gradients,
                                    context_);
    });
    if (!has_reference()) return;
    const auto exact =
        reference::deformable_attention(value, pyramid, locations, weights, upstream);
    expect_sums(exact.output, output);
    expect_sums(exact.grad_value, *gradients.value);
    expect_sums(exact.grad_locations, *gradients.locations);
    expect_sums(exact.grad_weights, *gradients.weights);
  }

 private:
  template <class Enum>
  Enum choice(int count) {
    return static_cast<Enum>(random_.below(arrays_.spoils() ? 256 : count));
  }

  DType floating_type() {
    return random_.pick({DType::float32, DType::float32, DType::float32, DType::float64,
                         DType::float16, DType::bfloat16});
  }

  std::int64_t size_up_to(std::int64_t most) {
    return random_.below(40) == 0
               ? 0
               : 1 + random_.below(random_.pick<std::int64_t>({1, 4, most, most}) % (most + 1) + 1);
  }

  std::int64_t index_below(std::int64_t end) {
    return arrays_.spoils() ? random_.pick<std::int64_t>({-1, end, INT64_MAX, INT64_MIN, 1LL << 32})
                            : random_.below(std::max<std::int64_t>(end, 1));
  }

  // On a lattice, so that every way to compute a position is exact.
  FuzzedArrays::Values numbers(double centre, double reach, double steps) {
    return [=, this] {
      constexpr double kInfinity = std::numeric_limits<double>::infinity();
      if (is_wild_ && random_.below(8) == 0)
        return random_.pick({std::nan(""), kInfinity,
                             std::ldexp(1, static_cast<int>(random_.below(280)) - 140)}) *
               random_.pick({1, -1});
      return std::round((centre + random_.between(-reach, reach)) * steps) / steps;
    };
  }

  View values_like(const Dims& shape) {
    return arrays_.input(dtype_, shape, [this] { return random_.between(0, 200); });
  }

  [[nodiscard]] Dims coordinates_shape(std::int64_t batch) const {
    Dims shape{batch};
    for (const std::int64_t size : std::span(output_shape_).subspan(2)) shape.push_back(size);
    shape.push_back(rank_);
    return shape;
  }

  View coordinates(std::int64_t batch, double centre, double reach) {
    if (!is_wild_ || random_.below(3) > 0)
      return arrays_.input(coordinate_type_, coordinates_shape(batch), numbers(centre, reach, 64));
    // All points are equal. A grid's coordinates are then scaled, by half of a size.
    const double position = conformance::critical_position(random_.below(1000));
    const double coordinate = position / random_.pick({1.0, 1.0, 0.5, 1.5, 2.0});
    return arrays_.input(coordinate_type_, coordinates_shape(batch), [=] { return coordinate; });
  }

  // The reference of a spline takes as long for a point as the image is large.
  void choose_sampling(bool is_small = false) {
    rank_ = random_.pick({1, 2, 2, 3});
    dtype_ = random_.below(4) > 0 ? floating_type()
                                  : random_.pick({DType::uint8, DType::uint8, DType::int16});
    coordinate_type_ = floating_type();
    mode_ = choice<Mode>(3);
    padding_ = choice<Padding>(5);
    fill_ = random_.pick({0, 3});
    is_wild_ = random_.below(4) == 0;
    const std::int64_t batch = size_up_to(3);
    const std::int64_t shared = random_.below(4);
    map_batch_ = shared == 0 ? 1 : batch;
    input_shape_ = {shared == 1 ? 1 : batch, size_up_to(random_.pick({3, 3, 19}))};
    output_shape_ = {batch, input_shape_[1]};
    const std::int64_t side = (rank_ == 1 ? 600 : rank_ == 2 ? 36 : 9) * (is_small ? 5 : 10) / 10;
    const bool has_short_axes = random_.below(3) == 0;
    for (int axis = 0; axis < rank_; ++axis) {
      input_shape_.push_back(1 + (has_short_axes ? random_.below(6) : size_up_to(side)));
      output_shape_.push_back(size_up_to(side));
    }
    input_ = values_like(input_shape_);
  }

  PixelOptions choose_pixel_sampling() {
    const bool is_spline = random_.below(3) == 0;
    choose_sampling(is_spline);
    if (is_spline && mode_ < Mode::label)
      mode_ = random_.pick({Mode::spline2, Mode::spline3, Mode::spline4, Mode::spline5});
    PixelOptions options{mode_, padding_, fill_};
    if (random_.below(2) == 0) options.cutoff = choice<Cutoff>(3);
    // A huge input can be valid, and its coefficients would not fit. A volume's margins are slow.
    options.prefilter = random_.below(4) > 0 && !arrays_.has_huge_size() &&
                        (rank_ < 3 || padding_ > Padding::border);
    return options;
  }

  [[nodiscard]] bool has_reference() const { return !arrays_.is_spoiled() && !is_wild_; }

  void expect_sums(const reference::Sums& exact, const View& result) const {
    const conformance::Expected expected(exact, result.dtype,
                                         conformance::sum_type(dtype_, coordinate_type_));
    EXPECT_EQ(expected.mismatch(result), "");
  }

  void expect_samples(const reference::GridSampleResults& exact, const View& output,
                      const GridSampleGradients& gradients) const {
    expect_sums(exact.output, output);
    if (gradients.input) expect_sums(exact.grad_input, *gradients.input);
    if (gradients.grid) expect_sums(exact.grad_grid, *gradients.grid);
  }

  Random random_;
  FuzzedArrays arrays_;
  Context context_;
  bool is_wild_ = false;  // some coordinates are huge, tiny or not finite
  int rank_ = 0;
  DType dtype_ = DType::float32;
  DType coordinate_type_ = DType::float32;
  Mode mode_ = Mode::linear;
  Padding padding_ = Padding::zeros;
  double fill_ = 0;
  std::int64_t map_batch_ = 1;
  Dims input_shape_;
  Dims output_shape_;
  View input_;
};

// Calls round(seed) that many times, or for the seeds FIRST-LAST in GRIDWARP_FUZZ_SEEDS.
inline void for_each_seed(std::uint64_t count, const std::function<void(std::uint64_t)>& round) {
  std::uint64_t first = 0;
  std::uint64_t last = count - 1;
  if (const char* const seeds = std::getenv("GRIDWARP_FUZZ_SEEDS")) {
    char* rest = nullptr;
    first = std::strtoull(seeds, &rest, 10);
    last = *rest == '-' ? std::strtoull(rest + 1, nullptr, 10) : first;
  }
  for (std::uint64_t seed = first; seed <= last && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    round(seed);
  }
}

inline void fuzz_operators(std::uint64_t seed, const Context& context) {
  FuzzedCalls(seed, context).call_grid_sample();
  FuzzedCalls(seed, context).call_pixel_functions();
  FuzzedCalls(seed, context).call_embedding_bag();
  FuzzedCalls(seed, context).call_deformable_attention();
}

}  // namespace gridwarp::testing
