// Errors in OpenAI's shape, whose `param` is the field that the status blames.
//
//   exchange->Fail(Blame("n", Invalid("n must be at least 1")));
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "base/errors.h"

namespace parley::frontend::openai {

// Sets the code that clients test for, such as "context_length_exceeded". OK stays OK.
absl::Status WithCode(absl::Status status, std::string_view code);

// Blames "model" for a failure to find the model that a request names.
absl::Status ModelError(absl::Status status);

// Refuses a field of a request's body.
absl::Status Unsupported(std::string_view key, std::string_view remedy = "leave it out");

// Names the client's field for the part of a Generation that the model blames.
absl::Status GenerationError(absl::Status status, std::string_view content_param,
                             std::string_view constraint_param);

// The members "message", "type", "param" and "code", without braces around them.
std::string ErrorMembers(const absl::Status& status, int http_status);

// {"error": {...}}; a Router::ErrorFormat.
std::string ErrorJson(const absl::Status& status, int http_status);

}  // namespace parley::frontend::openai
