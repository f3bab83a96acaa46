// The names and codes of the public enumerations.
#include <array>
#include <charconv>
#include <string>
#include <string_view>

#include "core/fault.h"
#include "gridwarp/dlpack_codes.h"
#include "gridwarp/gridwarp.h"

namespace gridwarp {
namespace {

struct TypeFacts {
  std::string_view name;
  int size;
  int dlpack_code;
};

// In the order of DType.
constexpr std::array<TypeFacts, 13> kTypes{{
    {"float16", 2, 2},
    {"bfloat16", 2, 4},
    {"float32", 4, 2},
    {"float64", 8, 2},
    {"int8", 1, 0},
    {"uint8", 1, 1},
    {"int16", 2, 0},
    {"uint16", 2, 1},
    {"int32", 4, 0},
    {"uint32", 4, 1},
    {"int64", 8, 0},
    {"uint64", 8, 1},
    {"bool", 1, 6},
}};

const TypeFacts& facts_of(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  if (index >= kTypes.size())
    throw TypeError("an array has the unknown type " + std::to_string(index));
  return kTypes[index];
}

// In the order of DeviceKind.
constexpr std::array<int, 5> kDlpackDevices{1, 2, 10, 7, 8};

template <class Enum>
struct Spelling {
  std::string_view name;
  Enum value;
};

// The first spelling of a value is its own name.
constexpr std::array<Spelling<Mode>, 12> kModes{{
    {"nearest", Mode::nearest},
    {"linear", Mode::linear},
    {"bilinear", Mode::linear},
    {"trilinear", Mode::linear},
    {"cubic", Mode::cubic},
    {"bicubic", Mode::cubic},
    {"tricubic", Mode::cubic},
    {"label", Mode::label},
    {"spline2", Mode::spline2},
    {"spline3", Mode::spline3},
    {"spline4", Mode::spline4},
    {"spline5", Mode::spline5},
}};

constexpr std::array<Spelling<Padding>, 7> kPaddings{{
    {"zeros", Padding::zeros},
    {"constant", Padding::zeros},
    {"border", Padding::border},
    {"reflection", Padding::reflection},
    {"mirror", Padding::mirror},
    {"wrap", Padding::wrap},
    {"circular", Padding::wrap},
}};

constexpr std::array<Spelling<BagMode>, 3> kBagModes{{
    {"sum", BagMode::sum},
    {"mean", BagMode::mean},
    {"max", BagMode::max},
}};

constexpr std::array<Spelling<Optimizer>, 3> kOptimizers{{
    {"sgd", Optimizer::sgd},
    {"adagrad", Optimizer::adagrad},
    {"rowwise_adagrad", Optimizer::rowwise_adagrad},
}};

constexpr std::array<Spelling<Indexing>, 2> kIndexings{
    {{"xy", Indexing::xy}, {"ij", Indexing::ij}}};

constexpr std::array<Spelling<Cutoff>, 2> kCutoffs{
    {{"center", Cutoff::center}, {"edge", Cutoff::edge}}};

constexpr std::array<Spelling<DeviceKind>, 7> kDeviceKinds{{
    {"cpu", DeviceKind::cpu},
    {"cuda", DeviceKind::cuda},
    {"rocm", DeviceKind::rocm},
    {"hip", DeviceKind::rocm},
    {"vulkan", DeviceKind::vulkan},
    {"metal", DeviceKind::metal},
    {"mps", DeviceKind::metal},
}};

template <class Spellings>
auto parse(const Spellings& spellings, std::string_view argument, std::string_view name) {
  for (const auto& spelling : spellings) {
    if (spelling.name == name) return spelling.value;
  }
  std::string known;
  for (const auto& spelling : spellings) (known += known.empty() ? "" : ", ") += spelling.name;
  throw ArgumentError(std::string(argument) + " is '" + std::string(name) + "', expected one of " +
                      known);
}

template <class Spellings, class Enum>
std::string_view spell(const Spellings& spellings, Enum value) {
  for (const auto& spelling : spellings) {
    if (spelling.value == value) return spelling.name;
  }
  return "unknown";
}

}  // namespace

int size_of(DType dtype) { return facts_of(dtype).size; }
std::string_view name_of(DType dtype) { return facts_of(dtype).name; }

Mode parse_mode(std::string_view name) { return parse(kModes, "mode", name); }
Padding parse_padding(std::string_view name) { return parse(kPaddings, "padding_mode", name); }
Indexing parse_indexing(std::string_view name) { return parse(kIndexings, "indexing", name); }
Cutoff parse_cutoff(std::string_view name) { return parse(kCutoffs, "cutoff", name); }
BagMode parse_bag_mode(std::string_view name) { return parse(kBagModes, "mode", name); }
Optimizer parse_optimizer(std::string_view name) { return parse(kOptimizers, "optimizer", name); }
std::string_view name_of(Optimizer optimizer) { return spell(kOptimizers, optimizer); }
std::string_view name_of(BagMode mode) { return spell(kBagModes, mode); }
std::string_view name_of(Mode mode) { return spell(kModes, mode); }
std::string_view name_of(Padding padding) { return spell(kPaddings, padding); }

std::string_view name_of(DeviceKind kind) { return spell(kDeviceKinds, kind); }

std::string name_of(Device device) {
  const std::string kind(name_of(device.kind));
  return device.kind == DeviceKind::cpu ? kind : kind + ':' + std::to_string(device.index);
}

Device parse_device(std::string_view name) {
  const std::size_t colon = name.find(':');
  Device device{parse(kDeviceKinds, "device", name.substr(0, colon))};
  if (colon == std::string_view::npos) return device;
  const char* const end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + colon + 1, end, device.index);
  if (error != std::errc{} || stop != end || device.index < 0) {
    throw ArgumentError("device is '" + std::string(name) + "', expected an index after the colon");
  }
  return device;
}

void throw_if_fault(std::uint32_t fault) {
  if (fault == 0) return;
  const std::uint32_t position = fault & kLastFaultPosition;
  const std::string where =
      std::to_string(position) + (position == kLastFaultPosition ? " or a later one" : "");
  const bool is_index = static_cast<FaultKind>(fault >> kFaultPositionBits) == FaultKind::index;
  throw IndexError("embedding_bag: a device found that " +
                   (is_index ? "index " + where + " is not a row of weight"
                             : "offset " + where + " is out of order or out of range"));
}

int dlpack_code_of(DType dtype) { return kTypes.at(static_cast<std::size_t>(dtype)).dlpack_code; }
int dlpack_code_of(DeviceKind kind) { return kDlpackDevices.at(static_cast<std::size_t>(kind)); }

DType dtype_from_dlpack(int code, int bits, int lanes) {
  for (std::size_t index = 0; index < kTypes.size(); ++index) {
    if (kTypes[index].dlpack_code == code && kTypes[index].size * 8 == bits && lanes == 1) {
      return static_cast<DType>(index);
    }
  }
  throw TypeError("unsupported element type: DLPack code " + std::to_string(code) + ", " +
                  std::to_string(bits) + " bits, " + std::to_string(lanes) + " lanes");
}

DeviceKind device_kind_from_dlpack(int code) {
  constexpr int kPinnedByCuda = 3;
  constexpr int kPinnedByRocm = 11;
  if (code == kPinnedByCuda || code == kPinnedByRocm) return DeviceKind::cpu;
  for (std::size_t index = 0; index < kDlpackDevices.size(); ++index) {
    if (kDlpackDevices[index] == code) return static_cast<DeviceKind>(index);
  }
  throw ArgumentError("unsupported device: DLPack code " + std::to_string(code));
}

}  // namespace gridwarp
