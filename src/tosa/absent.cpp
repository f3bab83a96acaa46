// For a build without the TOSA lowering.
#include "gridwarp/tosa.h"

namespace gridwarp::tosa {
namespace {

[[noreturn]] void refuse() {
  throw DeviceError(
      "this build has no TOSA lowering, which needs glslc and nlohmann-json to be built");
}

}  // namespace

void validate(const Payload& /*payload*/) { refuse(); }
std::string encode(const Payload& /*payload*/) { refuse(); }
Payload decode(std::string_view /*json*/) { refuse(); }
CustomOperator lower_grid_sample(const GridSampleSpec& /*spec*/) { refuse(); }
std::string to_mlir(const CustomOperator& /*custom*/) { refuse(); }

}  // namespace gridwarp::tosa
