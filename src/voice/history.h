#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "voice/events.h"

namespace parley::voice {

// An answer's text, and when it is spoken. It grows with the answer.
struct Timeline {
  struct Mark {
    double seconds = 0;
    size_t bytes = 0;
  };

  // The words that have been spoken by then.
  std::string_view TextAt(double seconds) const;

  std::string text;
  std::vector<Mark> marks;
  double sent_seconds = 0;
};

// Roughly in proportion to an item's tokens.
size_t PromptBytes(const Item& item);

// The ids of the items to drop, so that at most `bytes` stay. They are whole turns, the oldest
// first, but never the last turn or a system message.
std::vector<std::string> OldestTurns(std::span<const Item> items, size_t bytes);

// The items of a conversation, in order. Not thread-safe.
class History {
 public:
  // Past either, the oldest items go.
  static constexpr size_t kMaxItems = 4096;
  static constexpr size_t kMaxBytes = size_t{32} << 20;

  // An answer's content comes from its timeline.
  void Append(Item item, std::shared_ptr<const Timeline> timeline = nullptr);
  absl::Status Insert(AddItem addition);
  absl::StatusOr<Item> Get(std::string_view id) const;
  absl::StatusOr<Item> Remove(std::string_view id);
  // The client's word overrides the estimate of Interrupt, whichever comes first.
  absl::StatusOr<Item> Truncate(std::string_view id, double seconds);
  void Interrupt(std::string_view id, std::optional<double> played_seconds);
  // Counts the turns among them as dropped.
  void Drop(std::span<const std::string> ids);
  // Drops old turns once they fill three quarters of what `fixed_bytes` leave of the context, going
  // by the tokens that the latest answer ended at. Many go at once, since all that stay must then
  // be computed again.
  void MakeRoom(int used_tokens, int context_length, size_t fixed_bytes);

  // Without empty messages.
  std::vector<Item> Prompt() const;
  // Empty if there is none.
  std::string IdBefore(std::string_view id) const;
  int dropped_turns() const { return dropped_turns_; }

 private:
  struct Entry {
    Item Read() const;

    Item item;
    std::shared_ptr<const Timeline> timeline;
    std::optional<double> played_seconds;
  };

  absl::StatusOr<size_t> IndexOf(std::string_view id) const;
  void KeepWithinLimits();

  std::deque<Entry> entries_;
  int dropped_turns_ = 0;
};

}  // namespace parley::voice
