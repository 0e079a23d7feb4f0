// The little JSON that needs no parser's header.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace parley::serving {

// With its quotes. Bytes that are not UTF-8 become U+FFFD.
void AppendJsonString(std::string_view text, std::string& json);

// Nothing unless the text is a list of strings.
std::optional<std::vector<std::string>> ParseJsonStrings(std::string_view json);

// Nothing unless the text is an object whose values are numbers.
std::optional<std::map<std::string, float>> ParseJsonWeights(std::string_view json);

}  // namespace parley::serving
