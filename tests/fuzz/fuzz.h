// The fuzz targets. libFuzzer runs them in `./dev test fuzz`, and replay_test.cc on their seeds.
#pragma once

#include <filesystem>
#include <source_location>
#include <string_view>
#include <vector>

namespace parley::fuzz {

// Gives the input to a parser, checks what comes out, and says whether the parser accepted it.
struct Reader {
  std::string_view name;
  bool (*read)(std::string_view input);
};

// Each of its readers gets every input.
struct Target {
  std::string_view name;
  std::vector<Reader> readers;
};

std::vector<Target> AllTargets();
std::vector<Target> WebTargets();
std::vector<Target> InferenceTargets();
std::vector<Target> FileTargets();

// Throws a std::logic_error that names the line.
void Require(bool holds, std::source_location where = std::source_location::current());

// Cuts it into pieces, mostly small ones, in a way that depends only on its bytes.
std::vector<std::string_view> Pieces(std::string_view input);

// Removes what comes before the first separator, and that too; or all, if there is none.
std::string_view TakeUntil(std::string_view& input, char separator);

// Writes a file into a folder that the process has to itself.
std::filesystem::path FileOf(std::string_view name, std::string_view bytes);

// In the opinion of nlohmann_json.
bool IsJson(std::string_view text);

}  // namespace parley::fuzz
