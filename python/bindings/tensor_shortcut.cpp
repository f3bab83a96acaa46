// The shortcuts for the commonest calls on tensors.
#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "bindings.h"
#include "shortcut.h"

namespace gridwarp::python {
namespace {

// Given by gridwarp.torch when it is imported, and kept for the life of the process.
struct Torch {
  nb::handle plain_types;
  nb::handle watchers;  // functions that are true while something must see each call
  nb::handle is_grad_enabled;
  nb::handle forward_ad;
  nb::handle with_autograd;  // takes options, input, grid and directions
} torch;

bool is_true(const nb::object& value) { return PyObject_IsTrue(value.ptr()) != 0; }

bool is_ordinary(nb::handle tensor) {
  static const nb::handle kIsNeg = PyUnicode_InternFromString("is_neg");
  return PySequence_Contains(torch.plain_types.ptr(), tensor.type().ptr()) == 1 &&
         !is_true(tensor.attr(kIsNeg)());
}

bool needs_autograd(nb::handle input, nb::handle grid) {
  static const nb::handle kRequiresGrad = PyUnicode_InternFromString("requires_grad");
  return (is_true(input.attr(kRequiresGrad)) || is_true(grid.attr(kRequiresGrad))) &&
         is_true(torch.is_grad_enabled());
}

bool is_unwatched() {
  static const nb::handle kLevel = PyUnicode_InternFromString("_current_level");
  for (const nb::handle watcher : nb::borrow<nb::tuple>(torch.watchers)) {
    if (is_true(watcher())) return false;
  }
  return nb::cast<int>(torch.forward_ad.attr(kLevel)) < 0;
}

nb::object try_grid_sample(nb::handle input, nb::handle grid, nb::handle mode, nb::handle padding,
                           nb::handle align_corners) {
  const bool is_flag = align_corners.is_none() || PyBool_Check(align_corners.ptr());
  if (!torch.plain_types || !is_flag || !is_unwatched() || !is_ordinary(input) ||
      !is_ordinary(grid)) {
    return nb::none();
  }
  const ConstView image = input_view("input", input);
  const ConstView points = input_view("grid", grid);
  if (size_of(image.dtype) == 2 || image.device != Device{})
    return nb::none();  // autocast may apply
  const bool align = align_corners.ptr() == Py_True;
  if (needs_autograd(input, grid)) {
    return torch.with_autograd(nb::make_tuple(mode, padding, align, nb::make_tuple(0.0)), input,
                               grid, nb::none());
  }
  const GridSampleOptions options{parse_mode(nb::cast<std::string_view>(mode)),
                                  parse_padding(nb::cast<std::string_view>(padding)), align};
  nb::object output = new_array(input, grid_sample_output_shape(image, points));
  const View result = output_view("output", output, true);
  {
    const Unlocked unlocked;
    grid_sample(image, points, result, options);
  }
  return output;
}

// Only for calls that autograd need not see.
nb::object try_embedding_bag(nb::handle weight, const nb::tuple& arrays, const nb::tuple& fields) {
  if (!torch.plain_types || !is_unwatched() || !is_ordinary(weight) ||
      needs_autograd(weight, arrays[2].is_none() ? weight : arrays[2]))
    return nb::none();
  for (const nb::handle array : arrays) {
    if (!array.is_none() && !is_ordinary(array)) return nb::none();
  }
  const ConstView table = input_view("weight", weight);
  if (table.device != Device{}) return nb::none();
  const Bags bags = read_bags(arrays, Place(nb::none()));
  const EmbeddingBagOptions options = read_bag_options(fields);
  nb::object output = new_array(weight, embedding_bag_output_shape(table, bags, options));
  const View result = output_view("output", output, true);
  {
    const Unlocked unlocked;
    embedding_bag(table, bags, {result}, options);
  }
  return output;
}

}  // namespace

void bind_tensor_shortcut(nb::module_& module) {
  module.def("open_shortcut",
             [](nb::tuple plain_types, nb::tuple watchers, nb::object is_grad_enabled,
                nb::object forward_ad, nb::object with_autograd) {
               torch = {plain_types.release(), watchers.release(), is_grad_enabled.release(),
                        forward_ad.release(), with_autograd.release()};
             });
  module.def("try_embedding_bag", or_none(try_embedding_bag), nb::arg().none(), nb::arg(),
             nb::arg());
  module.def("try_grid_sample", or_none(try_grid_sample), nb::arg().none(), nb::arg().none(),
             nb::arg().none(), nb::arg().none(), nb::arg().none());
}

}  // namespace gridwarp::python
