// A tensor's storage can be freed or shrunk under it, as FSDP does with parameters.
#pragma once

#include <cstdint>
#include <string>

#include "gridwarp/view.h"

namespace gridwarp::python {

// PyTorch raises RuntimeError for that, and our other bad arguments are ValueErrors, so Python sees
// this as both.
class FreedStorage : public ArgumentError {
 public:
  using ArgumentError::ArgumentError;
};

// The view starts `offset` elements into a storage of `bytes`.
inline void require_storage(const char* name, const View& view, std::int64_t offset,
                            std::int64_t bytes) {
  std::int64_t end = offset + 1;
  std::int64_t dense = 1;
  for (int axis = view.shape.size() - 1; axis >= 0; --axis) {
    const std::int64_t size = view.shape[axis];
    if (size == 0) return;
    end += (size - 1) * (view.strides.empty() ? dense : view.strides[axis]);
    if (view.strides.empty()) dense *= size;
  }
  const std::int64_t needed = end * size_of(view.dtype);
  if (bytes >= needed) return;
  throw FreedStorage(std::string(name) + " needs " + std::to_string(needed) +
                     " bytes, but its storage has " + std::to_string(bytes) +
                     ": it has been freed or resized");
}

}  // namespace gridwarp::python
