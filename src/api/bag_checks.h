// Argument checks that the operators on tables share.
#pragma once

#include <cstdint>
#include <string_view>

#include "api/checks.h"
#include "core/bags.h"

namespace gridwarp {

Sequence as_sequence(const Argument& argument);
Matrix as_matrix(const Argument& argument);

// Checks a table's shape, and returns (R, D). Unless `bits` is 0, the shape is that of packed rows.
Dims table_shape(const Checker& check, std::string_view name, const Dims& stored, int bits);

// Checks a table's type, and returns that of its values.
DType table_type(const Checker& check, std::string_view name, DType stored, int bits);

// `what` says what it is that only the CPU does.
void require_cpu(const Checker& check, const Route& route, std::string_view what);

void require_integers(const Checker& check, std::string_view name, DType dtype);

// For numbers that go with values of type `dtype`: they have that type, or float32 for 16 bits.
void require_type_beside(const Checker& check, const Argument& argument, std::string_view owner,
                         DType dtype);

// Backward sorts by a key that holds both a row and a position.
void require_sortable(const Checker& check, std::string_view name, std::int64_t rows,
                      std::int64_t indices);

void check_mode(const Checker& check, BagMode mode);
void check_offsets(const Checker& check, const Sequence& offsets, std::int64_t indices);

Sequence read_sample_weights(Checker& check, const ConstView& view, const Dims& index_shape,
                             BagMode mode, std::string_view owner, DType dtype);
Sequence sample_weight_gradient(Checker& check, const View& view, const Bags& bags);

// An output of integers, none of which is above `largest`.
Sequence integer_output(Checker& check, std::string_view name, const View& view, const Dims& dims,
                        std::int64_t largest);

// The arrays for `count` rows of the gradient of a table of that shape and type.
SparseGradient sparse_gradient(Checker& check, const SparseRows& sparse, std::int64_t count,
                               const Dims& shape, DType dtype);

}  // namespace gridwarp
