#include "serving/sequence_key.h"

#include <atomic>
#include <limits>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/quote.h"

namespace parley::serving {
namespace {

constexpr const char* kTokenHeader = "parley-client";
// A proxy's name for its connection to the client, which stands for the one to the server.
constexpr const char* kConnectionHeader = "parley-connection";

constexpr const char* kSendToken =
    "send one random token, such as a UUID, in the header parley-client on all of the sequence's "
    "calls";

// One key for all the calls that could take over the sequence; see SequenceTable.
SequenceKey ForHeirs(SequenceKey key) {
  if (!key.owner.empty()) key.client.connection.clear();
  key.client.stream = std::numeric_limits<uint64_t>::max();
  return key;
}

}  // namespace

absl::StatusOr<ClientId> ClientId::From(absl::FunctionRef<std::string_view(const char*)> header,
                                        uint64_t connection, uint64_t stream) {
  const std::string_view token = header(kTokenHeader);
  const std::string_view given = token.empty() ? header(kConnectionHeader) : token;
  if (!given.empty() && (given.size() < kMinHeaderBytes || given.size() > kMaxHeaderBytes)) {
    return Invalid("the header ", token.empty() ? kConnectionHeader : kTokenHeader, " has ",
                   given.size(), " characters, but must have ", kMinHeaderBytes, " to ",
                   kMaxHeaderBytes, " random ones, as a UUID does");
  }
  if (!token.empty()) return ClientId{.token = std::string(token)};
  // The prefix keeps a header from naming one of the server's own connections.
  ClientId client =
      given.empty() ? On(connection) : ClientId{.connection = absl::StrCat("via ", given)};
  client.stream = stream;
  // Most proxies put many clients on one connection. An address can be forged, so it only divides
  // that connection further. The hash bounds its size.
  if (const std::string_view address = header("x-forwarded-for"); !address.empty()) {
    client.connection = absl::StrCat("for ", absl::HashOf(address), " ", client.connection);
  }
  return client;
}

uint64_t ClientId::NewNumber() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

std::string AdviceOnReach(const ClientId& client) {
  if (client.connection.empty()) return "";
  return absl::StrCat(". To reach one that another stream or connection began, ", kSendToken);
}

std::string Describe(const SequenceKey& key) {
  std::string name = "a request";
  if (const auto* number = std::get_if<uint64_t>(&key.id))
    name = absl::StrCat("sequence ", *number);
  if (const auto* text = std::get_if<std::string>(&key.id)) name = "sequence " + Quote(*text);
  return absl::StrCat(name, " of model ", Quote(key.model));
}

absl::Status Ambiguous(const SequenceKey& key) {
  return Invalid("more than one call has started ", Describe(key),
                 ", so this request could be for another client's; use a random sequence id, or ",
                 kSendToken);
}

void EndReasons::Remember(const SequenceKey& key, std::string reason) {
  if (!IsSet(key.id)) return;
  if (newer_.size() >= 2 * kKept) older_ = std::exchange(newer_, {});
  newer_[ForHeirs(key)] = reason;
  newer_[key] = std::move(reason);
}

void EndReasons::Forget(const SequenceKey& key) {
  if (!IsSet(key.id)) return;
  for (const SequenceKey& each : {key, ForHeirs(key)}) {
    newer_.erase(each);
    older_.erase(each);
  }
}

const std::string* EndReasons::Find(const SequenceKey& key) const {
  for (const auto* reasons : {&newer_, &older_}) {
    if (const auto found = reasons->find(key); found != reasons->end()) return &found->second;
  }
  return nullptr;
}

bool EndReasons::EndedSinceLastStart(const SequenceKey& key) const { return Has(ForHeirs(key)); }

absl::Status EndReasons::NotOpen(const SequenceKey& key) const {
  constexpr const char* kStart = "; begin a sequence with the START flag (sequence_start)";
  const std::string* reason = Find(key);
  if (reason == nullptr) reason = Find(ForHeirs(key));
  if (reason != nullptr) return Invalid(Describe(key), " ", *reason, kStart);
  return Invalid(Describe(key), " is not open", kStart, AdviceOnReach(key.client));
}

}  // namespace parley::serving
