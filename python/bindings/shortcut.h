// A shortcut runs a common call with no Python code on its way, since the general route costs
// several times what a tiny call does. It returns None for whatever is unusual, errors and warnings
// included, so that only the general route has to know what to say.
#pragma once

#include <nanobind/nanobind.h>

#include <exception>

namespace gridwarp::python {

namespace nb = nanobind;

// Leaves the call to the general route unless `is_usual`.
inline void expect(bool is_usual) {
  if (!is_usual) throw std::exception();
}

// Turns an error into None.
template <class... Arguments>
auto or_none(nb::object (*attempt)(Arguments...)) {
  return [attempt](Arguments... arguments) -> nb::object {
    try {
      return attempt(arguments...);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;  // such as KeyboardInterrupt
      return nb::none();
    } catch (const std::exception&) {
      return nb::none();
    }
  };
}

}  // namespace gridwarp::python
