#include "fuzz/fuzz.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>
#include <span>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "support/temp_dir.h"

namespace parley::fuzz {

std::vector<Target> AllTargets() {
  std::vector<Target> all;
  for (const auto& some : {WebTargets(), InferenceTargets(), FileTargets()}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

void Require(bool holds, std::source_location where) {
  if (holds) return;
  throw std::logic_error(absl::StrCat(where.file_name(), ":", where.line(), " does not hold"));
}

std::vector<std::string_view> Pieces(std::string_view input) {
  std::minstd_rand random(std::hash<std::string_view>()(input));
  const size_t longest = (size_t{1} << random() % 8) + input.size() / 64;
  std::vector<std::string_view> pieces;
  while (!input.empty()) {
    input.remove_prefix(pieces.emplace_back(input.substr(0, 1 + random() % longest)).size());
  }
  return pieces;
}

std::string_view TakeUntil(std::string_view& input, char separator) {
  const std::string_view taken = input.substr(0, input.find(separator));
  input.remove_prefix(std::min(taken.size() + 1, input.size()));
  return taken;
}

std::filesystem::path FileOf(std::string_view name, std::string_view bytes) {
  static const test::TempDir folder;
  return folder.Write(name, bytes);
}

bool IsJson(std::string_view text) { return nlohmann::json::accept(text); }

namespace {

Target chosen;

}  // namespace

// libFuzzer leaves the arguments that start with two hyphens to this.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  SetLogSettings({.info = false, .warning = false});
  for (const Target& target : AllTargets()) {
    const std::span all(*arguments, *count);
    if (std::ranges::count(all, absl::StrCat("--target=", target.name)) == 0) continue;
    chosen = target;
    return 0;
  }
  std::cerr << "give --target=NAME, with the name of a folder in tests/fuzz/seeds\n";
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  for (const Reader& reader : chosen.readers) {
    reader.read({reinterpret_cast<const char*>(bytes), size});
  }
  return 0;
}

}  // namespace parley::fuzz
