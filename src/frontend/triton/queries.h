// The unary calls other than inference. They take and give serialized messages.
#pragma once

#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "frontend/common/api_keys.h"
#include "serving/config/service.h"

namespace parley::frontend {

// Takes the serialized response. Called once, on any thread.
using Answer = absl::AnyInvocable<void(absl::StatusOr<std::string>) &&>;

// The access that a method of the protocol needs, inference included.
Access AccessFor(std::string_view method);

// Answers UNIMPLEMENTED for an unknown method.
void AnswerQuery(std::string_view method, std::string_view request, const serving::Service& service,
                 Answer answer);

}  // namespace parley::frontend
