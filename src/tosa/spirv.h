// As much of SPIR-V as it takes to check a module and to set its constants.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <utility>

namespace gridwarp::tosa {

struct ShaderInterface {
  std::set<std::string> compute_entry_points;
  std::set<std::pair<std::uint32_t, std::uint32_t>> bindings;  // set, binding
};

// Throws ArgumentError if the words are not a module.
ShaderInterface interface_of(std::span<const std::uint32_t> words);

// Changes the defaults of specialization constants, by constant_id. A VGF has no other way to give
// a shader values.
void set_defaults(std::span<std::uint32_t> words,
                  const std::map<std::uint32_t, std::int32_t>& values);

}  // namespace gridwarp::tosa
