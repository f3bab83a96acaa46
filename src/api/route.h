// Takes one call to the back end that its arrays and its context ask for.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "core/backend.h"

namespace gridwarp {

// How a call uses an array.
enum class Access : std::uint8_t {
  read,
  overwrite,  // every byte from its first element to its last
  update,     // some of those bytes
};

class Route {
 public:
  // `home` holds the arrays. With `measured`, run() only sets that to the size of the scratch.
  Route(const Context& context, Device home, std::size_t* measured);

  [[nodiscard]] Device home() const { return home_; }
  [[nodiscard]] Device target() const { return target_; }
  [[nodiscard]] bool runs_on_cpu() const { return target_.kind == DeviceKind::cpu; }
  [[nodiscard]] bool is_measuring() const { return measured_ != nullptr; }

  // Where a view starts. On a device whose memory has no addresses, this is a stand-in for one.
  [[nodiscard]] std::byte* address_of(const ConstView& view);

  // Returns where the back end finds the bytes [begin, begin + size).
  std::byte* place(std::byte* begin, std::size_t size, Access access);

  void run(const Work& work);

 private:
  // A host array that the device writes.
  struct Result {
    std::byte* host;
    std::byte* device;
    std::size_t size;
    std::vector<std::byte> before;  // for Access::update
  };

  [[nodiscard]] bool is_staged() const { return target_ != home_; }
  Connection& connection();
  Workspace& workspace();
  void fetch(const Result& result);

  const Context& context_;
  Device home_;
  Device target_;
  std::size_t* measured_;
  std::unique_ptr<Connection> connection_;
  std::unique_ptr<Workspace> workspace_;
  std::vector<Result> results_;
};

}  // namespace gridwarp
