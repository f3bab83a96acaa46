// Where a call runs, as a Context, and the views of its arrays there.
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

class Place : private ScratchAllocator {
 public:
  // The CPU, on gridwarp's own threads.
  Place() = default;
  // `like` is the call's first array, and `device` the user's argument of that name.
  Place(nb::handle like, nb::handle device);
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;

  // Whether the arrays are in a device's memory.
  [[nodiscard]] bool holds_arrays() const { return home_.kind != DeviceKind::cpu; }

  // For a call whose bits can vary from run to run. With tensors, PyTorch's setting counts too.
  void heed_determinism(bool is_asked_for);
  // For a call that may find a bad index. Raises what an earlier one has found on this GPU.
  void watch_indices();

  // The object must outlive the view. `name` is for error messages.
  [[nodiscard]] ConstView input(const char* name, nb::handle array) const;
  [[nodiscard]] std::optional<ConstView> optional_input(const char* name, nb::handle array) const;
  // The slices of an array along its first axis, or none for None.
  [[nodiscard]] std::vector<ConstView> stacked_inputs(const char* name, nb::handle array) const;
  // `fresh` is as for output_view().
  [[nodiscard]] View output(const char* name, nb::handle array, bool fresh = true) const;
  [[nodiscard]] std::optional<View> optional_output(const char* name, nb::handle array) const;

  // Fills a dense float64 tensor on a CUDA or ROCm device, without waiting for its stream.
  void write(nb::handle tensor, std::span<const double> values) const;

  // `call` takes the Context, and runs without the GIL.
  template <class Call>
  void run(const Call& call) {
    {
      const Unlocked unlocked;
      call(context_);
    }
    if (launcher_) launcher_.attr("launch")(dispatches_of(plan_), plan_.scratch_bytes);
  }

 private:
  [[nodiscard]] bool is_on_cpu() const { return context_.device.value_or(home_) == Device{}; }
  void enter_gpu();
  [[nodiscard]] View view_on_device(const char* name, nb::handle tensor, bool is_written) const;
  std::byte* allocate(std::size_t bytes) override;

  nb::handle tensor_;  // `like`, unless that is a NumPy array
  Device home_;
  Context context_;
  // PyTorch keeps their memory for the stream's earlier work once they are let go.
  std::vector<nb::object> scratch_;
  nb::object launcher_;  // for tensors on Metal
  Plan plan_;
};

}  // namespace gridwarp::python
