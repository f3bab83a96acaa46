// Little-endian words as standard, padded base64.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gridwarp::tosa {

inline constexpr std::string_view kBase64Digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

inline std::string to_base64(std::span<const std::uint32_t> words) {
  std::string text;
  std::uint32_t bits = 0;
  int count = 0;
  for (std::size_t at = 0; at < 4 * words.size(); ++at) {
    bits = bits << 8 | ((words[at / 4] >> (8 * (at % 4))) & 0xFF);
    for (count += 8; count >= 6; count -= 6) text += kBase64Digits[(bits >> (count - 6)) & 63];
  }
  if (count > 0) text += kBase64Digits[(bits << (6 - count)) & 63];
  return text.append((4 - text.size() % 4) % 4, '=');
}

// Absent unless the text is just what to_base64() makes of some words.
inline std::optional<std::vector<std::uint32_t>> from_base64(std::string_view text) {
  std::vector<std::uint32_t> words;
  std::uint32_t bits = 0;
  int count = 0;
  std::size_t bytes = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    bits = bits << 6 | (kBase64Digits.find(digit) & 63);
    count += 6;
    if (count < 8) continue;
    count -= 8;
    if (bytes % 4 == 0) words.push_back(0);
    words.back() |= ((bits >> count) & 0xFF) << (8 * (bytes++ % 4));
  }
  return to_base64(words) == text ? std::optional(words) : std::nullopt;
}

}  // namespace gridwarp::tosa
