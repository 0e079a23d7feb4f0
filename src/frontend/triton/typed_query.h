// The rows of the tables of queries, and what makes one from a function of messages.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/errors.h"
#include "base/status_macros.h"
#include "frontend/triton/queries.h"

namespace parley::frontend {

// Small fields grow in memory, so only a load, which may carry files, can be larger.
inline constexpr size_t kMaxQueryBytes = 1 << 20;
inline constexpr int kMaxLoadFields = 2048;  // of a load or an unload

struct NamedQuery {
  std::string_view method;
  void (*run)(const serving::Service& service, std::string_view request, Answer answer);
};

// The calls about the repository, shared memory, traces and the log.
std::span<const NamedQuery> ManagementQueries();

template <typename Message>
absl::Status ParseQuery(std::string_view request, Message& message) {
  if (message.ParseFromString(request)) return absl::OkStatus();
  return Invalid("the request is no valid ", message.GetTypeName());
}

template <typename In, typename Out>
absl::StatusOr<std::string> RunTyped(absl::Status (*query)(const serving::Service&, const In&,
                                                           Out&),
                                     const serving::Service& service, std::string_view request) {
  if (request.size() > kMaxQueryBytes) {
    return Invalid("the request has more than ", kMaxQueryBytes, " bytes");
  }
  In in;
  Out out;
  PARLEY_RETURN_IF_ERROR(ParseQuery(request, in));
  PARLEY_RETURN_IF_ERROR(query(service, in, out));
  return out.SerializeAsString();
}

template <auto kQuery>
void Typed(const serving::Service& service, std::string_view request, Answer answer) {
  std::move(answer)(RunTyped(kQuery, service, request));
}

}  // namespace parley::frontend
