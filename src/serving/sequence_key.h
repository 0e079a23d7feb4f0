// How a sequence is named, and what is remembered of it once it is gone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace parley::serving {

// The integer 7 and the string "7" are different ids.
using SequenceId = std::variant<std::monostate, uint64_t, std::string>;

inline bool IsSet(const SequenceId& id) { return !std::holds_alternative<std::monostate>(id); }

// Who sent a request. Each client has sequence ids of its own. A client that sends a token is known
// by that alone. Any other is known by its connection and, since separate gRPC clients in one
// process share a connection, also by its stream.
struct ClientId {
  // A token is a secret, and a short one would be shared by chance.
  static constexpr size_t kMinHeaderBytes = 16;
  static constexpr size_t kMaxHeaderBytes = 128;

  // `header` gives the value for a lower-case name, or nothing.
  static absl::StatusOr<ClientId> From(absl::FunctionRef<std::string_view(const char*)> header,
                                       uint64_t connection, uint64_t stream = 0);
  // The client of the connection's unary calls, if they have no such headers.
  static ClientId On(uint64_t connection) { return {.connection = std::to_string(connection)}; }
  // Numbers a connection or a stream. Unlike a port, a number is never used again. Thread-safe.
  static uint64_t NewNumber();

  std::string token;
  std::string connection;
  uint64_t stream = 0;  // 0 for unary calls

  bool operator==(const ClientId&) const = default;
};

struct SequenceKey {
  std::string model;
  int64_t version = 0;
  std::string owner;
  ClientId client;
  SequenceId id;
  uint64_t serial = 0;  // tells apart the sequences that have no id

  bool operator==(const SequenceKey&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const SequenceKey& key) {
    return Hash::combine(std::move(hash), key.model, key.version, key.owner, key.client.token,
                         key.client.connection, key.client.stream, key.id, key.serial);
  }
};

// Names a sequence in a message, such as: sequence 7 of model "english".
std::string Describe(const SequenceKey& key);

// Ends the error for a sequence that was not found. It is the same whether or not another client
// has that id.
std::string AdviceOnReach(const ClientId& client);

// The error for a request that could be meant for the sequences of several clients.
absl::Status Ambiguous(const SequenceKey& key);

// Why recent sequences ended without their END, for the clients that come back. Not thread-safe.
class EndReasons {
 public:
  // The reasons of at least this many sequences are kept.
  static constexpr size_t kKept = 4096;

  // `reason` completes a sentence about the sequence, as "expired after 5 s" does.
  void Remember(const SequenceKey& key, std::string reason);
  void Forget(const SequenceKey& key);
  bool Has(const SequenceKey& key) const { return Find(key) != nullptr; }
  // Whether there is a reason for a sequence that the key's client could have taken over.
  bool EndedSinceLastStart(const SequenceKey& key) const;

  // The error for a request that has no START and whose sequence is not open. Besides its
  // own client's reason, it may give that of a sequence that the client could have taken over.
  absl::Status NotOpen(const SequenceKey& key) const;

 private:
  const std::string* Find(const SequenceKey& key) const;

  absl::flat_hash_map<SequenceKey, std::string> newer_;
  absl::flat_hash_map<SequenceKey, std::string> older_;
};

}  // namespace parley::serving
