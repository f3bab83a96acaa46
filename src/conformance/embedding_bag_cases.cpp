// The list of embedding_bag cases: the whole product of mode, type and kind of bags, several times
// over, with the other factors drawn from a fixed seed.
#include <array>
#include <string>

#include "conformance/embedding_bag_case.h"
#include "conformance/random.h"

namespace gridwarp::conformance {
namespace {

enum class Kind : std::uint8_t { ragged, last_offset, rows_2d, single, many, one_huge, none };

constexpr std::array kKindNames{"ragged", "last_offset", "2d",  "single",
                                "many",   "one_huge",    "none"};

constexpr int kDrawsOfEachKind = 6;

std::vector<std::int64_t> draw_sizes(Kind kind, Random& random) {
  switch (kind) {
    case Kind::rows_2d: {
      const std::int64_t count = random.pick({0, 5, 5, 40});
      return std::vector<std::int64_t>(count, random.pick({0, 1, 7, 7}));
    }
    case Kind::single: return std::vector<std::int64_t>(300, 1);
    case Kind::one_huge: return {3, 5001, 0, 1025, 1024};
    case Kind::none: return {};
    default: break;
  }
  std::vector<std::int64_t> sizes(kind == Kind::many ? 1500 : 12);
  for (std::int64_t& size : sizes) size = random.below(4) == 0 ? 0 : random.below(60);
  if (random.below(2) == 0) sizes.front() = sizes[5] = sizes[6] = sizes.back() = 0;
  return sizes;
}

Case draw_case(BagMode mode, DType dtype, int bits, Kind kind, Random& random) {
  EmbeddingBagCase spec{
      .seed = random.bits(), .options = {.mode = mode, .bits = bits}, .table_type = dtype};
  spec.index_type = random.pick({DType::int64, DType::int32});
  spec.offset_type = random.pick({spec.index_type, spec.index_type, DType::int32});
  const bool is_long = kind == Kind::many || kind == Kind::one_huge;
  std::int64_t columns = is_long ? random.pick({1, 5, 17, 32})
                                 : random.pick({0, 1, 2, 3, 7, 12, 16, 33, 64, 83, 100, 128, 301});
  if (bits == 4) columns += columns % 2;
  const std::int64_t rows = kind == Kind::many && columns < 8 ? 70'000 : random.pick({1, 9, 300});
  spec.table_shape = {rows, columns};
  spec.bag_sizes = draw_sizes(kind, random);
  spec.is_2d = kind == Kind::rows_2d;
  spec.options.include_last_offset =
      kind == Kind::last_offset || (kind != Kind::ragged && random.below(3) == 0);
  if (spec.options.include_last_offset || kind == Kind::none)
    spec.stray_indices = random.pick({0, 4});
  const std::int64_t padding = random.below(4);
  if (padding >= 2) spec.options.padding_idx = padding == 2 ? 0 : -1;
  if (mode != BagMode::max) {
    spec.options.scale_grad_by_freq = random.below(3) == 0;
    if (random.below(2) == 0)
      spec.weight_type = size_of(dtype) == 2 ? random.pick({dtype, DType::float32}) : dtype;
  }
  spec.skewed = random.below(2) == 0;
  spec.non_finite_data = random.below(3) == 0;
  spec.table_layout = draw_table_layout(random);
  spec.output_layout = draw_table_layout(random);
  spec.index_layout = draw_table_layout(random);

  return {
      {bits == 0 ? "embedding_bag" : "quantized", factor("", name_of(mode)),
       bits == 0 ? factor("", name_of(dtype)) : std::to_string(bits) + "-bit",
       kKindNames.at(static_cast<int>(kind)), "columns=" + std::to_string(columns),
       factor("indices=", name_of(spec.index_type)), padding >= 2 ? "padded" : "unpadded",
       factor("weights=", spec.weight_type ? name_of(*spec.weight_type) : "none"),
       spec.options.scale_grad_by_freq ? "by_frequency" : "unscaled",
       spec.skewed ? "skewed" : "uniform", spec.non_finite_data ? "non_finite" : "finite",
       factor("table=", name_of(spec.table_layout)), factor("output=", name_of(spec.output_layout)),
       factor("indices=", name_of(spec.index_layout))},
      [spec](std::span<const Target> targets) { return spec.run(targets); },
      is_long,
      dtype != DType::float64,
      {Strategy::whole, Strategy::pieces}};
}

}  // namespace

std::vector<Case> embedding_bag_cases() {
  Random random(2);
  std::vector<Case> cases;
  for (const BagMode mode : {BagMode::sum, BagMode::mean, BagMode::max}) {
    for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
      for (std::size_t draw = 0; draw < kDrawsOfEachKind * kKindNames.size(); ++draw) {
        cases.push_back(
            draw_case(mode, dtype, 0, static_cast<Kind>(draw / kDrawsOfEachKind), random));
      }
    }
  }
  return cases;
}

std::vector<Case> quantized_bag_cases() {
  Random random(11);
  std::vector<Case> cases;
  for (const BagMode mode : {BagMode::sum, BagMode::mean, BagMode::max}) {
    for (const int bits : {8, 4}) {
      for (std::size_t draw = 0; draw < kDrawsOfEachKind * kKindNames.size(); ++draw) {
        cases.push_back(draw_case(mode, DType::float32, bits,
                                  static_cast<Kind>(draw / kDrawsOfEachKind), random));
      }
    }
  }
  return cases;
}

}  // namespace gridwarp::conformance
