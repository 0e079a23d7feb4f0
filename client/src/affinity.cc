#include "affinity.h"

#include <algorithm>
#include <string_view>
#include <utility>

namespace parley::client::internal {
namespace {

constexpr const char* kSequenceHeader = "parley-sequence";
constexpr const char* kStartHeader = "parley-sequence-start";

}  // namespace

bool InSequence(const InferRequest& request) {
  const auto* number = std::get_if<uint64_t>(&request.sequence_id);
  return number != nullptr ? *number != 0 : !std::get<std::string>(request.sequence_id).empty();
}

std::string AffinityOf(const SequenceId& id, const std::string& model) {
  constexpr size_t kMaxBytes = 256;
  constexpr std::string_view kHex = "0123456789ABCDEF";
  const auto* number = std::get_if<uint64_t>(&id);
  std::string name =
      number != nullptr ? std::to_string(*number) : '"' + std::get<std::string>(id) + '"';
  name.append("@").append(model);
  name.resize(std::min(name.size(), kMaxBytes));
  std::string value;
  for (const unsigned char c : name) {
    // Proxies split a header at commas, but not within quotes.
    if (c > ' ' && c <= '~' && c != '%' && c != ',' && c != '"') {
      value += static_cast<char>(c);
    } else {
      value += {'%', kHex[c / 16], kHex[c % 16]};
    }
  }
  return value;
}

CallOptions WithAffinity(const Core& core, CallOptions options, const std::string& token,
                         std::string affinity, bool start) {
  if (FindHeader(options, kTokenHeader) == nullptr) options.headers[kTokenHeader] = token;
  if (FindHeader(options, kSequenceHeader) != nullptr ||
      FindHeader(core.options().defaults, kSequenceHeader) != nullptr) {
    return options;
  }
  options.headers[kSequenceHeader] = std::move(affinity);
  if (start) options.headers[kStartHeader] = "1";
  return options;
}

CallOptions WithAffinity(const Core& core, const CallOptions& options,
                         const InferRequest& request) {
  if (!InSequence(request)) return options;
  return WithAffinity(core, options, core.token(), AffinityOf(request.sequence_id, request.model),
                      request.sequence_start);
}

}  // namespace parley::client::internal
