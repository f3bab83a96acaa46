#include "gridwarp/tosa.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "bindings.h"

namespace gridwarp::python {
namespace {

nb::tuple describe(const tosa::Tensor& tensor) {
  return nb::make_tuple(tensor.name, to_tuple(tensor.shape), name_of(tensor.dtype));
}

// Returns the operands, the result, the payload and the MLIR text.
nb::tuple lower(nb::handle input_shape, nb::handle grid_shape, const nb::tuple& fields,
                std::string_view dtype, std::string_view grid_dtype, bool channels_last,
                bool grid_first) {
  const SampleOptions options(fields);
  const tosa::CustomOperator custom = tosa::lower_grid_sample(
      {to_dims(input_shape), to_dims(grid_shape), options, dtype_named("input", dtype),
       dtype_named("grid", grid_dtype), channels_last, grid_first});
  return nb::make_tuple(nb::make_tuple(describe(custom.inputs[0]), describe(custom.inputs[1])),
                        describe(custom.output), encode(custom.payload), to_mlir(custom));
}

}  // namespace

void bind_tosa(nb::module_& module) {
  module.attr("TOSA_DOMAIN") = tosa::kDomain;
  module.attr("TOSA_OPERATOR_NAME") = tosa::kOperatorName;
  module.def("lower_grid_sample", lower);
  module.def("validate_payload", [](std::string_view json) { tosa::decode(json); });
}

}  // namespace gridwarp::python
