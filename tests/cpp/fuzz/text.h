// Damages text for the parsers.
#pragma once

#include <string>

#include "conformance/random.h"

namespace gridwarp::testing {

inline std::string mutated(std::string text, conformance::Random& random) {
  for (std::int64_t edits = 1 + random.below(3); edits > 0 && !text.empty(); --edits) {
    // The ends of a payload hold its structure, and the middle its shader.
    const auto size = std::ssize(text);
    const std::int64_t near = random.below(std::min<std::int64_t>(size, 700));
    const std::int64_t at = random.pick({near, size - 1 - near, random.below(size)});
    const auto word = random.pick<std::string>({"", "-1", "0", "99999999999999999999", "1e999",
                                                "null", "[]", "{}", "\"", "=", ":",
                                                std::string(1, static_cast<char>(random.bits()))});
    text.replace(at, random.pick<std::size_t>({0, 1, 1, 1, 4, 40, std::string::npos}), word);
  }
  return text;
}

}  // namespace gridwarp::testing
