#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "bindings.h"
#include "gridwarp/gridwarp.h"
#include "torch/storage.h"

namespace nb = nanobind;
namespace gw = gridwarp;

NB_MODULE(_core, module) {
  // PyTorch raises any of these three for a bad index, and its users' handlers should still work.
  const nb::exception<gw::IndexError> index_error(
      module, "BagIndexError",
      nb::make_tuple(nb::handle(PyExc_IndexError), nb::handle(PyExc_ValueError),
                     nb::handle(PyExc_RuntimeError)));
  const nb::exception<gw::python::FreedStorage> freed_storage(
      module, "FreedStorageError",
      nb::make_tuple(nb::handle(PyExc_ValueError), nb::handle(PyExc_RuntimeError)));
  // The other ArgumentErrors become ValueError, as any std::invalid_argument does.
  nb::register_exception_translator([](const std::exception_ptr& error, void* /*payload*/) {
    try {
      std::rethrow_exception(error);
    } catch (const gw::TypeError& type_error) {
      PyErr_SetString(PyExc_TypeError, type_error.what());
    }
  });

  gw::python::import_numpy();
  module.attr("__version__") = GRIDWARP_VERSION;
  module.def("set_num_threads", gw::set_num_threads, nb::arg("count"));
  module.def("get_num_threads", gw::get_num_threads);
  module.def("default_isa", [] { return gw::name_of(gw::default_isa()); });
  module.def("available_isas", [] {
    nb::list names;
    for (const gw::Isa isa : gw::available_isas()) names.append(gw::name_of(isa));
    return names;
  });
  gw::python::bind_devices(module);
  gw::python::bind_grid_sample(module);
  gw::python::bind_embedding_bag(module);
  gw::python::bind_tables(module);
  gw::python::bind_deformable_attention(module);
  gw::python::bind_tosa(module);
  gw::python::bind_pixels(module);
  gw::python::bind_array_shortcut(module);
  gw::python::bind_torch_devices(module);
  gw::python::bind_torch_route(module);
  gw::python::bind_native_patch(module);
  gw::python::bind_python_patch(module);
  gw::python::bind_conformance(module);
}
