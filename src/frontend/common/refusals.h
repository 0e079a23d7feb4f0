#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "base/clock.h"
#include "frontend/common/api_keys.h"

namespace parley::frontend {

// It holds no error message, since that may quote a prompt or a URL's query.
struct Refusal {
  std::string_view protocol;
  std::string_view code;     // the protocol's own, such as 401
  std::string_view address;  // the client's, without a port
  std::string_view key;      // as it was sent; only its label is kept
  std::string_view request;  // such as "GET /v1/models"
  std::string_view id;
};

// Counts every refused request, and logs as many as a flood cannot make harmful. Thread-safe, and
// must be owned by a shared_ptr.
class Refusals : public std::enable_shared_from_this<Refusals> {
 public:
  static constexpr std::chrono::minutes kWindow{1};
  static constexpr int kMaxLines = 100;  // in a window
  // Of one address and kind, so that a client that retries does not hide the others.
  static constexpr int kMaxLikeLines = 20;

  // The labels of the metric. No client chooses their text, so there are only so many kinds.
  struct Kind {
    std::string protocol;
    std::string code;
    std::string key_label;  // empty for no key or an unknown one

    auto operator<=>(const Kind&) const = default;
  };

  Refusals(const ApiKeys& keys, Clock& clock) : keys_(keys), clock_(clock) {}
  ~Refusals() { EndWindow(); }

  void Add(const Refusal& refusal);
  std::map<Kind, uint64_t> counts() const;

 private:
  // Whether the refusal gets a line.
  bool Count(const Kind& kind, std::string_view address);
  void EndWindow();

  const ApiKeys& keys_;
  Clock& clock_;

  mutable std::mutex mutex_;  // guards what follows
  // The metric exists before the first refusal, so that an alert on its rate works.
  std::map<Kind, uint64_t> counts_ = {{{"http", "401", ""}, 0}};
  struct Window {
    uint64_t refusals = 0;
    int lines = 0;
    // By address and kind. Only a refusal that may get a line adds an entry.
    std::map<std::pair<std::string, Kind>, uint64_t> sources;
  } window_;
};

}  // namespace parley::frontend
