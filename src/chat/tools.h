// Tools and their calls, in the JSON of OpenAI's chat API.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "json/json.h"
#include "parley/chat.h"

namespace parley {

// Reads a request's list of tools. An error blames "tools".
absl::StatusOr<std::vector<Tool>> ReadTools(const Json& list);

// For ToolCall::arguments, from an object or from a string that holds one.
std::string CallArguments(const Json& arguments);

// A member of a client's object, or a JSON null if there is none.
const Json& MemberOrNull(const Json& object, std::string_view key);
// A member that must be a string. One that is missing and not required is empty.
absl::StatusOr<std::string> StringMember(const Json& object, std::string_view key, bool required);

}  // namespace parley
