#include "api/bag_checks.h"

#include <bit>
#include <limits>

#include "core/packed.h"
#include "gridwarp/device.h"

namespace gridwarp {

Sequence as_sequence(const Argument& argument) {
  Sequence sequence{argument.placed, argument.dtype, argument.elements};
  for (int axis = 0; axis < argument.shape.size(); ++axis) {
    sequence.axes.append(argument.shape[axis], argument.strides[axis]);
  }
  return sequence;
}

Matrix as_matrix(const Argument& argument) {
  const bool has_one_column = argument.shape.size() == 1 || argument.shape[1] == 1;
  return {argument.placed, argument.dtype, size_of(argument.dtype), argument.strides[0],
          has_one_column ? 1 : argument.strides[1]};
}

Dims table_shape(const Checker& check, std::string_view name, const Dims& stored, int bits) {
  if (stored.size() != 2) check.fail(name, " has shape ", stored, ", expected 2 axes");
  if (bits == 0) return stored;
  if (bits != 8 && bits != 4) check.fail("bits is ", bits, ", expected 8 or 4");
  check.element_count(name, stored);
  if (stored[1] < trailer_bytes(bits)) {
    check.fail(name, " has rows of ", stored[1], " bytes, but at ", bits,
               " bits the scale and bias alone take ", trailer_bytes(bits));
  }
  return {stored[0], (stored[1] - trailer_bytes(bits)) * (8 / bits)};
}

DType table_type(const Checker& check, std::string_view name, DType stored, int bits) {
  if (bits == 0 ? !is_floating(stored) : stored != DType::uint8) {
    check.fail<TypeError>(name, " has type ", stored, ", expected ",
                          bits == 0 ? "a floating type" : "uint8 for a quantized table");
  }
  return bits == 0 ? stored : DType::float32;
}

void require_cpu(const Checker& check, const Route& route, std::string_view what) {
  if (!route.runs_on_cpu())
    check.fail("only the CPU can ", what, ", but the call is on ", name_of(route.target()));
}

void require_integers(const Checker& check, std::string_view name, DType dtype) {
  if (dtype != DType::int32 && dtype != DType::int64) {
    check.fail<TypeError>(name, " has type ", dtype, ", expected int32 or int64");
  }
}

void require_type_beside(const Checker& check, const Argument& argument, std::string_view owner,
                         DType dtype) {
  if (argument.dtype != dtype && (argument.dtype != DType::float32 || size_of(dtype) != 2)) {
    check.fail<TypeError>(argument.name, " has type ", argument.dtype, " but ", owner, " has type ",
                          dtype);
  }
}

void require_sortable(const Checker& check, std::string_view name, std::int64_t rows,
                      std::int64_t indices) {
  const auto width = [](std::uint64_t count) { return std::bit_width(count); };
  if (width(rows) + width(indices) > 64)
    check.fail(name, " has ", rows, " rows and input has ", indices, " indices, which overflows");
}

void check_mode(const Checker& check, BagMode mode) {
  if (mode > BagMode::max) check.fail("unknown mode ", static_cast<int>(mode));
}

void check_offsets(const Checker& check, const Sequence& offsets, std::int64_t indices) {
  if (offsets.size > 0 && offsets.integer_at(0) != 0)
    check.fail<IndexError>("offset 0 is ", offsets.integer_at(0), ", expected 0");
  std::int64_t previous = 0;
  offsets.for_each_integer(offsets.size, [&](std::int64_t at, std::int64_t offset) {
    if (offset < previous) {
      check.fail<IndexError>("offset ", at, " is ", offset, ", less than the ", previous,
                             " before it");
    }
    if (offset > indices) {
      check.fail<IndexError>("offset ", at, " is ", offset, ", beyond the ", indices, " indices");
    }
    previous = offset;
  });
}

Sequence read_sample_weights(Checker& check, const ConstView& view, const Dims& index_shape,
                             BagMode mode, std::string_view owner, DType dtype) {
  const Argument weights = check.input("per_sample_weights", view);
  if (mode == BagMode::max) check.fail("per_sample_weights cannot be used with mode 'max'");
  check.require_shape(weights, index_shape);
  require_type_beside(check, weights, owner, dtype);
  return as_sequence(weights);
}

Sequence sample_weight_gradient(Checker& check, const View& view, const Bags& bags) {
  if (!bags.per_sample_weights) check.fail("there are no per_sample_weights to have a gradient");
  return as_sequence(check.output("grad_per_sample_weights", view, bags.indices.shape,
                                  bags.per_sample_weights->dtype));
}

Sequence integer_output(Checker& check, std::string_view name, const View& view, const Dims& dims,
                        std::int64_t largest) {
  require_integers(check, name, view.dtype);
  if (view.dtype == DType::int32 && largest > std::numeric_limits<std::int32_t>::max()) {
    check.fail<TypeError>(name, " has type int32, which cannot hold ", largest);
  }
  return as_sequence(check.output(name, view, dims, view.dtype));
}

SparseGradient sparse_gradient(Checker& check, const SparseRows& sparse, std::int64_t count,
                               const Dims& shape, DType dtype) {
  SparseGradient outputs{
      integer_output(check, "rows", sparse.rows, {count}, shape[0] - 1),
      as_matrix(check.output("values", sparse.values, {count, shape[1]}, dtype))};
  if (sparse.used) outputs.used = integer_output(check, "used", *sparse.used, {1}, count);
  return outputs;
}

}  // namespace gridwarp
