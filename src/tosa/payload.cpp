#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "gridwarp/tosa.h"
#include "tosa/base64.h"
#include "tosa/spirv.h"

namespace gridwarp::tosa {
namespace {

using Json = nlohmann::json;

constexpr std::uint32_t kMostGroups = 65535;  // what every device takes

// Those that both of Arm's runtimes take for a tensor. A misspelt name would pass the converter.
constexpr std::array<std::string_view, 2> kDescriptorTypes{"VK_DESCRIPTOR_TYPE_STORAGE_BUFFER",
                                                           "VK_DESCRIPTOR_TYPE_TENSOR_ARM"};
constexpr std::array<std::string_view, 6> kFormats{"VK_FORMAT_R32_SFLOAT", "VK_FORMAT_R16_SFLOAT",
                                                   "VK_FORMAT_R32_SINT",   "VK_FORMAT_R16_SINT",
                                                   "VK_FORMAT_R8_SINT",    "VK_FORMAT_R8_UINT"};

[[noreturn]] void refuse(const std::string& field, const std::string& why) {
  throw ArgumentError("payload: " + field + ' ' + why);
}

void require_among(const std::string& field, const std::string& value,
                   std::span<const std::string_view> known) {
  if (std::ranges::count(known, value) > 0) return;
  std::string names;
  for (const std::string_view name : known) (names += names.empty() ? "" : ", ") += name;
  refuse(field, "is '" + value + "', expected one of " + names);
}

std::string prefix_of(const char* side, std::size_t index) {
  return side + ('_' + std::to_string(index)) + '_';
}

template <class Visit>
void for_each_resource(const Payload& payload, const Visit& visit) {
  for (std::size_t index = 0; index < payload.inputs.size(); ++index)
    visit(prefix_of("input", index), payload.inputs[index]);
  for (std::size_t index = 0; index < payload.outputs.size(); ++index)
    visit(prefix_of("output", index), payload.outputs[index]);
}

const Json& field_of(const Json& object, const std::string& field) {
  const auto found = object.find(field);
  if (found == object.end() || found->is_null()) refuse(field, "is missing");
  return *found;
}

std::string text_of(const Json& object, const std::string& field) {
  const Json& value = field_of(object, field);
  if (!value.is_string())
    refuse(field, "is a " + std::string(value.type_name()) + ", expected a string");
  return value.get<std::string>();
}

std::uint32_t count_of(const Json& value, const std::string& field) {
  if (!value.is_number_unsigned() ||
      value.get<std::uint64_t>() > std::numeric_limits<std::int32_t>::max()) {
    refuse(field, "has " + (value.is_primitive() ? value.dump() : value.type_name()) +
                      ", expected an integer from 0 to 2^31 - 1");
  }
  return value.get<std::uint32_t>();
}

std::vector<Resource> resources_of(const Json& object, const char* side) {
  std::vector<Resource> resources;
  std::set<std::string> prefixes;  // each "input_<i>_" that some key starts with
  const std::string start = side + std::string("_");
  for (const auto& item : object.items()) {
    const std::size_t end = item.key().find_first_not_of("0123456789", start.size());
    if (item.key().starts_with(start) && end != std::string::npos && end > start.size())
      prefixes.insert(item.key().substr(0, end));
  }
  while (resources.size() < prefixes.size()) {
    const std::string prefix = prefix_of(side, resources.size());
    const auto count = [&](const char* name) {
      return count_of(field_of(object, prefix + name), prefix + name);
    };
    const std::uint32_t binding = count("binding");
    resources.push_back({count("descriptorset"), binding,
                         text_of(object, prefix + "vkdescriptortype"),
                         text_of(object, prefix + "vkformat")});
  }
  return resources;
}

}  // namespace

void validate(const Payload& payload) {
  ShaderInterface shader;
  try {
    shader = interface_of(payload.spirv);
  } catch (const ArgumentError& error) {
    refuse("shader_code", error.what());
  }
  if (!shader.compute_entry_points.contains(payload.entry_point)) {
    refuse("entry_point",
           "is '" + payload.entry_point + "', which is no compute shader in shader_code");
  }
  for (const std::uint32_t count : payload.groups) {
    if (count < 1 || count > kMostGroups)
      refuse("workgroup_sizes",
             "has " + std::to_string(count) + ", expected counts from 1 to 65535");
  }
  if (payload.outputs.empty()) refuse("output_0_binding", "is missing");
  for_each_resource(payload, [&](const std::string& prefix, const Resource& resource) {
    require_among(prefix + "vkdescriptortype", resource.descriptor_type, kDescriptorTypes);
    require_among(prefix + "vkformat", resource.format, kFormats);
    if (shader.bindings.erase({resource.set, resource.binding}) == 0) {
      refuse(prefix + "binding", "is " + std::to_string(resource.binding) + " in " + prefix +
                                     "descriptorset " + std::to_string(resource.set) +
                                     ", which the shader lacks or another resource has");
    }
  });
  if (!shader.bindings.empty()) {
    refuse("shader_code", "uses binding " + std::to_string(shader.bindings.begin()->second) +
                              ", which no input or output has");
  }
}

std::string encode(const Payload& payload) {
  validate(payload);
  Json object{{"entry_point", payload.entry_point},
              {"workgroup_sizes", payload.groups},
              {"shader_language", "SPIR-V"},
              {"shader_code", to_base64(payload.spirv)}};
  for_each_resource(payload, [&](const std::string& prefix, const Resource& resource) {
    object[prefix + "binding"] = resource.binding;
    object[prefix + "descriptorset"] = resource.set;
    object[prefix + "vkdescriptortype"] = resource.descriptor_type;
    object[prefix + "vkformat"] = resource.format;
    object[prefix + "type"] = resource.descriptor_type == kDescriptorTypes[0] ? "Buffer" : "Tensor";
  });
  return object.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

Payload decode(std::string_view json) {
  const Json object = Json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) refuse("implementation_attrs", "is not a JSON object");
  Payload payload{text_of(object, "entry_point")};
  const Json& groups = field_of(object, "workgroup_sizes");
  if (!groups.is_array() || groups.size() != payload.groups.size())
    refuse("workgroup_sizes", "is not an array of 3 integers");
  for (std::size_t axis = 0; axis < payload.groups.size(); ++axis)
    payload.groups[axis] = count_of(groups[axis], "workgroup_sizes");
  require_among("shader_language", text_of(object, "shader_language"),
                std::array<std::string_view, 1>{"SPIR-V"});
  auto words = from_base64(text_of(object, "shader_code"));
  if (!words) refuse("shader_code", "is not padded base64 of whole 32-bit words");
  payload.spirv = std::move(*words);
  payload.inputs = resources_of(object, "input");
  payload.outputs = resources_of(object, "output");
  validate(payload);
  return payload;
}

}  // namespace gridwarp::tosa
