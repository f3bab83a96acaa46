// Stand-ins for PyTorch's own kernels, with their signatures and their conventions.
//
// A call reaches one natively, through the shim, or by way of Python. A Caller hides which.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <stdexcept>
#include <string_view>
#include <variant>

#include "gridwarp/context.h"

namespace gridwarp::python::aten {

// A call that is left to PyTorch. The message says why, in a few words.
class NotCovered : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The Caller owns the tensor behind a handle until the call ends. Null is an absent one.
using Handle = void*;

struct Tensor {
  Handle handle = nullptr;
  View view{};
};

// An integer that an operator takes as a tensor with no axes.
struct Number {
  std::int64_t value;
};
using Operand = std::variant<Handle, Number, std::int64_t, bool, Dims>;

// What a kernel needs from its Context beyond the usual.
enum class Needs : std::uint8_t { nothing, determinism, fault_word };

class Caller {
 public:
  virtual ~Caller() = default;

  // The operator's arguments, by position.
  virtual Handle tensor(int position) = 0;
  virtual std::int64_t integer(int position) = 0;
  virtual bool flag(int position) = 0;
  virtual std::array<bool, 2> mask(int position) = 0;

  // Throws TypeError for a type that gridwarp does not have. `name` is for error messages.
  virtual ConstView view_of(const char* name, Handle tensor) = 0;
  // A contiguous tensor on the device of the first argument.
  virtual Tensor empty(DType dtype, const Dims& shape) = 0;
  // Calls another operator of PyTorch's, which returns one tensor.
  virtual Handle apply(const char* name, const char* overload,
                       std::initializer_list<Operand> operands) = 0;
  // The value of an int64 tensor with one element. It waits for the device.
  virtual std::int64_t item(Handle tensor) = 0;

  virtual void run(Needs needs, const std::function<void(const Context&)>& kernel) = 0;
};

using Results = std::array<Handle, 4>;

struct StandIn {
  const char* name;
  // A letter for each argument: T for a tensor, O for an optional one, i for an integer, b for a
  // bool and M for a mask of two. PyTorch may change its schemas, so they are held against this.
  std::string_view arguments;
  int results;
  Results (*run)(Caller&);
};
extern const std::array<StandIn, 10> kStandIns;

// Throws ArgumentError if there is none of that name.
std::size_t index_of_stand_in(std::string_view name);

}  // namespace gridwarp::python::aten
