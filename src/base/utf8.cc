#include "base/utf8.h"

namespace parley {
namespace {

struct Character {
  enum class Kind { kValid, kInvalid, kUnfinished };
  Kind kind;
  size_t size;
};

Character FirstCharacter(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {Character::Kind::kValid, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Character::Kind::kInvalid, 1};
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out long forms, surrogates and code points past U+10FFFF.
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {Character::Kind::kUnfinished, i};
    const auto byte = static_cast<unsigned char>(bytes[i]);
    if (byte < low || byte > high) return {Character::Kind::kInvalid, i};
    low = 0x80;
    high = 0xBF;
  }
  return {Character::Kind::kValid, size};
}

}  // namespace

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    const auto [kind, size] = FirstCharacter(text);
    if (kind != Character::Kind::kValid) return false;
    text.remove_prefix(size);
  }
  return true;
}

void MoveCharacters(std::string& bytes, std::string& text) {
  std::string_view rest = bytes;
  while (!rest.empty()) {
    const auto [kind, size] = FirstCharacter(rest);
    if (kind == Character::Kind::kUnfinished) break;
    text += kind == Character::Kind::kValid ? rest.substr(0, size) : kReplacement;
    rest.remove_prefix(size);
  }
  bytes.erase(0, bytes.size() - rest.size());
}

}  // namespace parley
