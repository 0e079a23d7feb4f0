#include "voice/history.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/errors.h"
#include "base/status_macros.h"
#include "voice/spoken_words.h"

namespace parley::voice {
namespace {

// About what a chat template puts around a message, and what a picture takes.
constexpr size_t kTemplateBytes = 24;
constexpr size_t kMediaBytes = 1024;
// A client rounds the length of what it has played.
constexpr double kRoundingSeconds = 0.05;

size_t HeldBytes(const Item& item) {
  size_t bytes = item.id.size() + item.function.size() + item.call_id.size();
  for (const Part& part : item.content.parts) bytes += part.bytes.size();
  return bytes;
}

}  // namespace

std::string Item::text() const {
  std::string text;
  for (const Part& part : content.parts) {
    if (part.kind == Part::Kind::kText) text += part.bytes;
  }
  return text;
}

std::string_view Timeline::TextAt(double seconds) const {
  if (seconds <= 0) return {};
  const auto next = std::ranges::upper_bound(marks, seconds, {}, &Mark::seconds);
  const Mark from = next == marks.begin() ? Mark() : next[-1];
  if (next == marks.end()) return WholeWords(text, from.bytes);
  const double share = (seconds - from.seconds) / (next->seconds - from.seconds);
  return WholeWords(text, static_cast<size_t>(std::lerp(from.bytes, next->bytes, share)));
}

size_t PromptBytes(const Item& item) {
  size_t bytes = kTemplateBytes;
  for (const Part& part : item.content.parts) {
    bytes += part.kind == Part::Kind::kText ? part.bytes.size() : kMediaBytes;
  }
  return bytes;
}

std::vector<std::string> OldestTurns(std::span<const Item> items, size_t bytes) {
  size_t left = 0;
  for (const Item& item : items) left += PromptBytes(item);
  std::vector<std::string> ids;
  size_t whole = 0;  // of those, the ones that make whole turns
  for (const Item& item : items) {
    if (item.role == "system") continue;
    if (item.role == "user") {
      whole = ids.size();
      if (left <= bytes) break;
    }
    ids.push_back(item.id);
    left -= PromptBytes(item);
  }
  ids.resize(whole);
  return ids;
}

Item History::Entry::Read() const {
  Item read = item;
  if (timeline == nullptr) return read;
  read.content = played_seconds ? std::string(timeline->TextAt(*played_seconds)) : timeline->text;
  return read;
}

void History::Append(Item item, std::shared_ptr<const Timeline> timeline) {
  entries_.push_back({std::move(item), std::move(timeline)});
  KeepWithinLimits();
}

absl::Status History::Insert(AddItem addition) {
  const Item& item = addition.item;
  if (IndexOf(item.id).ok()) {
    return Blame("item.id", Invalid("an item has this id already; choose another, or give none"));
  }
  const auto is_its_call = [&](const Entry& entry) {
    return !entry.item.function.empty() && entry.item.call_id == item.call_id;
  };
  if (item.role == "tool" && std::ranges::none_of(entries_, is_its_call)) {
    return Blame("item.call_id",
                 Invalid("the conversation has no call with this call_id; use that of a call"));
  }
  size_t place = addition.after ? 0 : entries_.size();
  if (addition.after && !addition.after->empty()) {
    const absl::StatusOr<size_t> before = IndexOf(*addition.after);
    if (!before.ok()) return Blame("previous_item_id", before.status());
    place = *before + 1;
  }
  entries_.insert(entries_.begin() + place, {std::move(addition.item)});
  KeepWithinLimits();
  return absl::OkStatus();
}

void History::KeepWithinLimits() {
  size_t bytes = 0;
  for (const Entry& entry : entries_) bytes += HeldBytes(entry.item);
  while (entries_.size() > kMaxItems || (bytes > kMaxBytes && entries_.size() > 1)) {
    bytes -= HeldBytes(entries_.front().item);
    dropped_turns_ += entries_.front().item.role == "user" ? 1 : 0;
    entries_.pop_front();
  }
}

absl::StatusOr<size_t> History::IndexOf(std::string_view id) const {
  const auto found = std::ranges::find(
      entries_, id, [](const Entry& entry) -> std::string_view { return entry.item.id; });
  if (found != entries_.end()) return found - entries_.begin();
  return Blame("item_id", absl::NotFoundError("no item has this id; it may have been deleted, or "
                                              "dropped to make room in the context"));
}

absl::StatusOr<Item> History::Get(std::string_view id) const {
  PARLEY_ASSIGN_OR_RETURN(const size_t index, IndexOf(id));
  return entries_[index].Read();
}

absl::StatusOr<Item> History::Remove(std::string_view id) {
  PARLEY_ASSIGN_OR_RETURN(const size_t index, IndexOf(id));
  Item item = entries_[index].Read();
  entries_.erase(entries_.begin() + index);
  return item;
}

absl::StatusOr<Item> History::Truncate(std::string_view id, double seconds) {
  PARLEY_ASSIGN_OR_RETURN(const size_t index, IndexOf(id));
  Entry& entry = entries_[index];
  if (entry.timeline == nullptr || !entry.item.spoken) {
    return Blame("item_id", Invalid("only a spoken answer can be truncated; delete other items"));
  }
  const double sent = entry.timeline->sent_seconds;
  if (seconds > sent + kRoundingSeconds) {
    return Blame("audio_end_ms", Invalid("the item has only ", std::llround(sent * 1000),
                                         " ms of audio; truncate it within those"));
  }
  entry.played_seconds = seconds > sent - 1e-3 ? sent : seconds;
  return entry.Read();
}

void History::Interrupt(std::string_view id, std::optional<double> played_seconds) {
  const absl::StatusOr<size_t> index = IndexOf(id);
  if (!index.ok()) return;
  Entry& entry = entries_[*index];
  entry.item.complete = false;
  if (!entry.played_seconds) entry.played_seconds = played_seconds;
}

void History::Drop(std::span<const std::string> ids) {
  for (const std::string& id : ids) {
    if (const auto item = Remove(id); item.ok() && item->role == "user") ++dropped_turns_;
  }
}

void History::MakeRoom(int used_tokens, int context_length, size_t fixed_bytes) {
  const std::vector<Item> items = Prompt();
  size_t bytes = 0;
  for (const Item& item : items) bytes += PromptBytes(item);
  const size_t context_bytes = (fixed_bytes + bytes) * context_length / std::max(used_tokens, 1);
  const size_t room = context_bytes - std::min(fixed_bytes, context_bytes);
  if (bytes > room / 4 * 3) Drop(OldestTurns(items, room / 2));
}

std::vector<Item> History::Prompt() const {
  std::vector<Item> items;
  for (const Entry& entry : entries_) {
    Item item = entry.Read();
    const bool is_empty =
        std::ranges::all_of(item.content.parts, &std::string::empty, &Part::bytes);
    if (!is_empty || !item.call_id.empty()) items.push_back(std::move(item));
  }
  return items;
}

std::string History::IdBefore(std::string_view id) const {
  const size_t index = IndexOf(id).value_or(0);
  return index == 0 ? "" : entries_[index - 1].item.id;
}

}  // namespace parley::voice
