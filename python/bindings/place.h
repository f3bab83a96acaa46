// Where a call runs: what the Python package's Place says, as a Context.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <vector>

#include "gridwarp/context.h"
#include "gridwarp/plan.h"
#include "unlocked.h"

namespace gridwarp::python {

namespace nb = nanobind;

// A list of (program, groups, parameters as bytes, bindings). A binding is (handle, offset, size),
// where the handle is a number, or 0 for the scratch buffer.
nb::list dispatches_of(const Plan& plan);

class Place {
 public:
  // None is the CPU.
  explicit Place(nb::handle place);
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;

  // The object must outlive the view. `name` is for error messages.
  [[nodiscard]] ConstView input(const char* name, nb::handle array) const;
  [[nodiscard]] std::optional<ConstView> optional_input(const char* name, nb::handle array) const;
  [[nodiscard]] std::vector<ConstView> inputs(const char* name, const nb::tuple& arrays) const;
  // `fresh` is as for output_view().
  [[nodiscard]] View output(const char* name, nb::handle array, bool fresh = true) const;
  [[nodiscard]] std::optional<View> optional_output(const char* name, nb::handle array) const;

  // Fills a dense float64 tensor on a CUDA or ROCm device, without waiting for its stream.
  void write(nb::handle tensor, std::span<const double> values) const;

  // Each takes the Context. `measure` is the operator's *_scratch_bytes().
  template <class Measure, class Call>
  void run(const Measure& measure, const Call& call) {
    nb::object scratch;  // PyTorch keeps it for the stream's earlier work once it is let go
    if (holds_arrays_ && context_.plan == nullptr) scratch = take_scratch(measure(context_));
    {
      const Unlocked unlocked;
      call(context_);
    }
    if (context_.plan != nullptr) place_.attr("launch")(dispatches_of(plan_), plan_.scratch_bytes);
  }

 private:
  [[nodiscard]] View describe(const char* name, nb::handle tensor) const;
  nb::object take_scratch(std::size_t bytes);

  nb::handle place_;
  Device device_;
  bool holds_arrays_ = false;
  Plan plan_;
  Context context_;
};

}  // namespace gridwarp::python
