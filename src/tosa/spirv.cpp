#include "tosa/spirv.h"

#include "gridwarp/error.h"

namespace gridwarp::tosa {
namespace {

constexpr std::uint32_t kMagic = 0x07230203;
constexpr std::size_t kHeaderWords = 5;
constexpr std::uint32_t kOpEntryPoint = 15;
constexpr std::uint32_t kOpSpecConstant = 50;
constexpr std::uint32_t kOpFunctionEnd = 56;
constexpr std::uint32_t kOpDecorate = 71;
constexpr std::uint32_t kGLCompute = 5;
constexpr std::uint32_t kSpecId = 1;
constexpr std::uint32_t kBinding = 33;
constexpr std::uint32_t kDescriptorSet = 34;

// Calls visit(opcode, operands).
template <class Word, class Visit>
void for_each_instruction(std::span<Word> words, const Visit& visit) {
  if (words.size() < kHeaderWords || words[0] != kMagic)
    throw ArgumentError("does not start as SPIR-V does");
  std::uint32_t opcode = 0;
  for (words = words.subspan(kHeaderWords); !words.empty();) {
    const std::size_t length = words[0] >> 16;
    if (length == 0 || length > words.size())
      throw ArgumentError("has an instruction that is cut short");
    opcode = words[0] & 0xFFFF;
    visit(opcode, words.subspan(1, length - 1));
    words = words.subspan(length);
  }
  if (opcode != kOpFunctionEnd) throw ArgumentError("is cut short");
}

// The value of one decoration, by the id that has it.
std::map<std::uint32_t, std::uint32_t> decorations(std::span<const std::uint32_t> words,
                                                   std::uint32_t which) {
  std::map<std::uint32_t, std::uint32_t> values;
  for_each_instruction(words, [&](std::uint32_t opcode, auto operands) {
    if (opcode == kOpDecorate && operands.size() == 3 && operands[1] == which)
      values[operands[0]] = operands[2];
  });
  return values;
}

std::string text_of(std::span<const std::uint32_t> words) {
  std::string text;
  for (std::size_t at = 0; at < 4 * words.size(); ++at) {
    const auto letter = static_cast<char>(words[at / 4] >> (8 * (at % 4)));
    if (letter == '\0') break;
    text += letter;
  }
  return text;
}

}  // namespace

ShaderInterface interface_of(std::span<const std::uint32_t> words) {
  ShaderInterface found;
  for_each_instruction(words, [&](std::uint32_t opcode, auto operands) {
    if (opcode == kOpEntryPoint && operands.size() > 2 && operands[0] == kGLCompute) {
      found.compute_entry_points.insert(text_of(operands.subspan(2)));
    }
  });
  auto sets = decorations(words, kDescriptorSet);
  for (const auto& [id, binding] : decorations(words, kBinding))
    found.bindings.emplace(sets[id], binding);
  return found;
}

void set_defaults(std::span<std::uint32_t> words,
                  const std::map<std::uint32_t, std::int32_t>& values) {
  const auto constant_ids = decorations(words, kSpecId);
  for_each_instruction(words, [&](std::uint32_t opcode, auto operands) {
    if (opcode == kOpSpecConstant)
      operands[2] = static_cast<std::uint32_t>(values.at(constant_ids.at(operands[1])));
  });
}

}  // namespace gridwarp::tosa
