// Packs and unpacks tables. The arithmetic follows PyTorch's, so that the bytes are the same.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/packed.h"
#include "cpu/bags/chunks.h"
#include "cpu/bags/pool.h"
#include "cpu/embedding_bag.h"

namespace gridwarp::cpu {
namespace {

// A row's code is round((value - bias) * inverse_scale).
struct Encoding {
  Scaling scaling;
  float inverse_scale;
};

template <class T>
struct FloatRow {
  const T* data;
  std::int64_t stride;

  float operator[](std::int64_t column) const { return widen<float>(data[column * stride]); }
};

// The scaling is not finite if a value is not, or if its own type is too narrow.
template <int kBits, class T>
Encoding encoding_of(FloatRow<T> row, std::int64_t columns) {
  float least = columns == 0 ? 0 : row[0];
  float greatest = least;
  bool has_nan = false;
  for (std::int64_t column = 0; column < columns; ++column) {
    const float value = row[column];
    least = std::min(least, value);
    greatest = std::max(greatest, value);
    has_nan |= std::isnan(value);
  }
  if (has_nan) least = std::numeric_limits<float>::quiet_NaN();
  constexpr float kSteps = PackedRow<kBits>::kLargestCode;
  if constexpr (kBits == 8) {
    const float range = greatest - least;
    return {{range / kSteps, least}, kSteps / (range + 1e-8F)};
  } else {
    const auto stored = [](float value) { return widen<float>(narrow<Float16>(value)); };
    const float bias = stored(least);
    const float step = stored((greatest - bias) / kSteps);
    const float scale = step == 0 ? 1 : step;
    return {{scale, bias}, 1 / scale};
  }
}

template <int kBits, class T>
void encode(FloatRow<T> row, Encoding encoding, PackedRow<kBits> packed) {
  using Packed = PackedRow<kBits>;
  for (std::int64_t at = 0; at < packed.columns / Packed::kCodesPerByte; ++at) {
    int codes = 0;
    for (int part = 0; part < Packed::kCodesPerByte; ++part) {
      const float value = row[at * Packed::kCodesPerByte + part];
      const int code =
          narrow<std::uint8_t>((value - encoding.scaling.bias) * encoding.inverse_scale);
      codes |= std::min(code, Packed::kLargestCode) << (part * kBits);
    }
    packed.byte(at) = static_cast<std::byte>(codes);
  }
  packed.set_scaling(encoding.scaling);
}

// Calls visit(number, PackedRow) for each row.
template <class Visit>
void for_each_packed_row(const PooledTable& table, const Threads& threads, const Visit& visit) {
  const auto visit_chunk = [&](std::int64_t first, std::int64_t end) {
    visit_bits(table.bits, [&](auto bits) {
      for (std::int64_t row = first; row < end; ++row) {
        visit(row,
              PackedRow<bits>{table.matrix.at(row, 0), table.matrix.column_stride, table.columns});
      }
    });
  };
  for_each_chunk(table.rows, threads, visit_chunk, terms_per_task(table.columns));
}

}  // namespace

std::optional<std::int64_t> quantize(const Matrix& weight, const PooledTable& packed,
                                     const Threads& threads) {
  const Scratch<Encoding> encodings(packed.rows);
  std::optional<std::int64_t> refused;
  visit_floating(weight.dtype, [&]<class T>(T /*type*/) {
    const auto row_at = [&](std::int64_t row) {
      return FloatRow<T>{reinterpret_cast<const T*>(weight.at(row, 0)), weight.column_stride};
    };
    for_each_packed_row(packed, threads, [&]<int kBits>(std::int64_t row, PackedRow<kBits>) {
      encodings[row] = encoding_of<kBits>(row_at(row), packed.columns);
    });
    for (std::int64_t row = 0; row < packed.rows && !refused; ++row) {
      const auto [scale, bias] = encodings[row].scaling;
      if (!std::isfinite(scale) || !std::isfinite(bias)) refused = row;
    }
    if (refused) return;
    for_each_packed_row(packed, threads, [&](std::int64_t row, auto target) {
      encode(row_at(row), encodings[row], target);
    });
  });
  return refused;
}

void dequantize(const PooledTable& packed, const Matrix& weight, const Threads& threads) {
  for_each_packed_row(packed, threads, [&](std::int64_t row, auto source) {
    source.decode(0, packed.columns, reinterpret_cast<float*>(weight.at(row, 0)),
                  weight.column_stride);
  });
}

}  // namespace gridwarp::cpu
