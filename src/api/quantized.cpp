#include "gridwarp/quantized.h"

#include <cmath>

#include "api/bag_checks.h"
#include "core/packed.h"
#include "cpu/embedding_bag.h"

namespace gridwarp {
namespace {

[[noreturn]] void refuse_row(const Checker& check, const Matrix& weight, std::int64_t row,
                             std::int64_t columns, int bits) {
  visit_floating(weight.dtype, [&]<class T>(T /*type*/) {
    for (std::int64_t column = 0; column < columns; ++column) {
      const auto value = widen<double>(*reinterpret_cast<const T*>(weight.at(row, column)));
      if (!std::isfinite(value))
        check.fail("weight has ", value, " in row ", row, ", column ", column);
    }
  });
  check.fail("row ", row, " of weight has values too large for the ",
             bits == 8 ? "float32" : "float16", " scale and bias of ", bits, " bits");
}

// Here, unlike in a lookup, 0 does not stand for a floating table.
void require_bits(const Checker& check, int bits) {
  if (bits != 8 && bits != 4) check.fail("bits is ", bits, ", expected 8 or 4");
}

}  // namespace

Dims quantized_shape(const Dims& weight, int bits) {
  const Checker check("quantize");
  require_bits(check, bits);
  const std::int64_t columns = table_shape(check, "weight", weight, 0)[1];
  check.element_count("weight", weight);
  if (bits == 4 && columns % 2 != 0)
    check.fail("weight has ", columns, " columns, but 4 bits need an even number");
  return {weight[0], columns * bits / 8 + trailer_bytes(bits)};
}

Dims dequantized_shape(const Dims& packed, int bits) {
  const Checker check("quantized table");
  require_bits(check, bits);
  return table_shape(check, "data", packed, bits);
}

void quantize(const ConstView& weight, int bits, const View& packed, const Context& context) {
  Route route(context, weight.device, nullptr);
  Checker check("quantize", &route);
  require_cpu(check, route, "quantize a table");
  const Argument values = check.input("weight", weight);
  check.require_floating(values);
  const Argument bytes =
      check.output("packed", packed, quantized_shape(weight.shape, bits), DType::uint8);
  const cpu::PooledTable table{as_matrix(bytes), weight.shape[0], weight.shape[1], bits};
  if (const auto row = cpu::quantize(as_matrix(values), table, cpu::Threads(context)))
    refuse_row(check, as_matrix(values), *row, table.columns, bits);
}

void dequantize(const ConstView& packed, int bits, const View& weight, const Context& context) {
  Route route(context, packed.device, nullptr);
  Checker check("dequantize", &route);
  require_cpu(check, route, "read a quantized table");
  const Argument bytes = check.input("data", packed);
  const Dims shape = dequantized_shape(packed.shape, bits);
  const Argument values =
      check.output("weight", weight, shape, table_type(check, "data", packed.dtype, bits));
  cpu::dequantize({as_matrix(bytes), shape[0], shape[1], bits}, as_matrix(values),
                  cpu::Threads(context));
}

}  // namespace gridwarp
