// Operators throw these before they write anything.
#pragma once

#include <stdexcept>

#include "gridwarp/export.h"

namespace gridwarp {

// An argument has a wrong value, shape or place in memory.
class GRIDWARP_API ArgumentError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

// An array has an element type that the call cannot take.
class GRIDWARP_API TypeError : public ArgumentError {
 public:
  using ArgumentError::ArgumentError;
};

// An index or offset is out of range. The message gives its position and value.
class GRIDWARP_API IndexError : public ArgumentError {
 public:
  using ArgumentError::ArgumentError;
};

// A back end was not built or finds no device, or its device has failed or run out of memory.
class GRIDWARP_API DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace gridwarp
