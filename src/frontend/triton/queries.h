// The unary calls other than inference. They take and give serialized messages.
#pragma once

#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "frontend/common/api_keys.h"
#include "serving/config/service.h"

namespace parley::frontend {

inline constexpr std::string_view kHealthCheck = "/grpc.health.v1.Health/Check";

// Called once, on any thread.
using Answer = absl::AnyInvocable<void(absl::StatusOr<std::string>) &&>;

struct NamedQuery {
  std::string_view method;
  void (*run)(const serving::Service& service, std::string_view request, Answer answer);
};

// For any method of the protocol, inference too.
Access AccessFor(std::string_view method);

// UNIMPLEMENTED for an unknown method.
void AnswerQuery(std::string_view method, std::string_view request, const serving::Service& service,
                 Answer answer);

}  // namespace parley::frontend
