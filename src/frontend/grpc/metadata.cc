#include "frontend/grpc/metadata.h"

#include <grpc/grpc_security.h>

#include <cstring>
#include <memory>
#include <mutex>

namespace parley::frontend {
namespace {

using serving::ClientId;

// gRPC names a connection only by its peer's port, which a later client may get too. But it makes
// one auth context for each connection, with or without TLS, so the number is kept in that.
uint64_t ConnectionNumber(grpc::GenericServerContext& context) {
  constexpr const char* kProperty = "parley_connection";
  const std::unique_ptr<grpc_auth_context, decltype(&grpc_auth_context_release)> auth(
      grpc_call_auth_context(context.c_call()), grpc_auth_context_release);
  if (auth == nullptr) return ClientId::NewNumber();

  static std::mutex mutex;  // an auth context has no lock of its own
  const std::lock_guard lock(mutex);
  uint64_t number = 0;
  auto properties = grpc_auth_context_find_properties_by_name(auth.get(), kProperty);
  if (const grpc_auth_property* kept = grpc_auth_property_iterator_next(&properties)) {
    std::memcpy(&number, kept->value, sizeof(number));
  } else {
    number = ClientId::NewNumber();
    grpc_auth_context_add_property(auth.get(), kProperty, reinterpret_cast<const char*>(&number),
                                   sizeof(number));
  }
  return number;
}

}  // namespace

std::string_view Header(const grpc::GenericServerContext& context, const char* name) {
  const auto header = context.client_metadata().find(name);
  if (header == context.client_metadata().end()) return {};
  return {header->second.data(), header->second.size()};
}

absl::StatusOr<ClientId> ClientOf(grpc::GenericServerContext& context, uint64_t stream) {
  return ClientId::From([&](const char* name) { return Header(context, name); },
                        ConnectionNumber(context), stream);
}

}  // namespace parley::frontend
