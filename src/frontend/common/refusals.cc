#include "frontend/common/refusals.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/quote.h"

namespace parley::frontend {
namespace {

// A log that nobody reads must not let strangers block a thread that carries live audio.
bool LogHasRoom() {
  pollfd log{.fd = STDERR_FILENO, .events = POLLOUT};
  return poll(&log, 1, 0) == 1 && log.revents == POLLOUT;
}

std::string Describe(std::string_view address, const Refusals::Kind& kind) {
  return absl::StrCat(kind.protocol, " ", kind.code, " from ", address,
                      kind.key_label.empty() ? "" : " with key " + Quote(kind.key_label));
}

}  // namespace

void Refusals::Add(const Refusal& refusal) {
  const Kind kind{std::string(refusal.protocol), std::string(refusal.code),
                  std::string(keys_.LabelOf(refusal.key))};
  if (!Count(kind, refusal.address)) return;
  std::string line = "refused " + Describe(refusal.address, kind);
  if (kind.key_label.empty() && !keys_.empty()) {
    line += refusal.key.empty() ? " with no key" : " with an unknown key";
  }
  if (!refusal.request.empty()) absl::StrAppend(&line, ": ", keys_.QuoteSafely(refusal.request));
  if (!refusal.id.empty()) absl::StrAppend(&line, ", request ", Quote(refusal.id));
  LogWarning(line);
}

bool Refusals::Count(const Kind& kind, std::string_view address) {
  const std::lock_guard lock(mutex_);
  ++counts_[kind];
  if (window_.refusals++ == 0) {
    clock_.RunAt(clock_.Now() + kWindow, [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->EndWindow();
    });
  }
  std::pair source(std::string(address), kind);
  if (window_.sources.size() >= kMaxLines && !window_.sources.contains(source)) return false;
  const uint64_t like = ++window_.sources[std::move(source)];
  if (like > kMaxLikeLines || window_.lines >= kMaxLines || !LogHasRoom()) return false;
  ++window_.lines;
  return true;
}

void Refusals::EndWindow() {
  std::unique_lock lock(mutex_);
  const Window ended = std::exchange(window_, {});
  lock.unlock();
  if (std::cmp_equal(ended.refusals, ended.lines) || !LogHasRoom()) return;
  const auto& [source, count] =
      *std::ranges::max_element(ended.sources, {}, [](const auto& each) { return each.second; });
  LogWarning(absl::StrCat("logged only ", ended.lines, " of the last minute's ", ended.refusals,
                          " refusals; ", count, " were ", Describe(source.first, source.second)));
}

std::map<Refusals::Kind, uint64_t> Refusals::counts() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

}  // namespace parley::frontend
