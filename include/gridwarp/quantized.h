// Tables of 8 or 4 bits a value, in the packed layout of PyTorch and FBGEMM.
// docs/tables.md has the layout. All arrays are on the host.
//
// A table has R rows of D columns. Packed, it is uint8, with R rows of P bytes.
#pragma once

#include "gridwarp/context.h"
#include "gridwarp/export.h"
#include "gridwarp/view.h"

namespace gridwarp {

// These two check a shape, and turn (R, D) into (R, P) or back.
GRIDWARP_API Dims quantized_shape(const Dims& weight, int bits);
GRIDWARP_API Dims dequantized_shape(const Dims& packed, int bits);

// `weight` is of a floating type. Its values must be finite, and so must each row's scale and bias.
GRIDWARP_API void quantize(const ConstView& weight, int bits, const View& packed,
                           const Context& context = {});

// `weight` is float32.
GRIDWARP_API void dequantize(const ConstView& packed, int bits, const View& weight,
                             const Context& context = {});

}  // namespace gridwarp
