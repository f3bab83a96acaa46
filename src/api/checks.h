// Argument checks that all operators share.
#pragma once

#include <cstdint>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "api/route.h"
#include "gridwarp/error.h"
#include "gridwarp/view.h"

namespace gridwarp {

Dims c_order_strides(const Dims& shape);

std::ostream& operator<<(std::ostream& stream, const Dims& dims);
std::ostream& operator<<(std::ostream& stream, DType dtype);

// An argument that has passed its checks: its sizes fit, and its strides are spelt out.
struct Argument : ConstView {
  std::string_view name{};
  std::int64_t elements = 0;
  std::uintptr_t begin = 0;  // the range of addresses that holds its elements
  std::uintptr_t end = 0;

  std::byte* placed = nullptr;  // where the back end finds element (0, ..., 0)
};

// Checks the arguments of one call. Each error starts with the operator's name.
class Checker {
 public:
  // Only shapes can be checked without a route.
  explicit Checker(std::string_view operator_name, Route* route = nullptr)
      : operator_name_(operator_name), route_(route) {}

  // The parts are copies, so that a loop which may fail can keep its variables in registers.
  template <class Error = ArgumentError, class... Parts>
  // NOLINTNEXTLINE(performance-unnecessary-value-param)
  [[noreturn, gnu::cold, gnu::noinline]] void fail(Parts... parts) const {
    std::ostringstream message;
    message << operator_name_ << ": ";
    (message << ... << parts);
    throw Error(message.str());
  }

  // The number of elements, which must leave room for any element size.
  // NOLINTNEXTLINE(modernize-use-nodiscard): it is also called for its checks alone
  std::int64_t element_count(std::string_view name, const Dims& shape) const;

  // Check every input before the first output, which is compared with all that came before.
  Argument input(std::string_view name, const ConstView& view, Access access = Access::read);
  Argument output(std::string_view name, const View& view, const Dims& shape, DType dtype);

  void require_shape(const Argument& argument, const Dims& shape) const;
  void require_type(const Argument& argument, DType dtype) const;
  void require_floating(const Argument& argument) const;

  // Its elements must be distinct, and clear of every other argument so far.
  void require_writable(const Argument& argument) const;

 private:
  struct Extent {
    std::string_view name;
    std::uintptr_t begin;
    std::uintptr_t end;
  };

  Argument describe(std::string_view name, const ConstView& view);
  void place(Argument& argument, Access access);

  std::string_view operator_name_;
  Route* route_;
  std::vector<Extent> seen_;
};

}  // namespace gridwarp
