#include "serving/sequence_key.h"

#include "absl/strings/str_cat.h"
#include "serving/quote.h"

namespace parley::serving {

std::string Describe(const SequenceKey& key) {
  std::string name = "a request";
  if (const auto* number = std::get_if<uint64_t>(&key.id))
    name = absl::StrCat("sequence ", *number);
  if (const auto* text = std::get_if<std::string>(&key.id)) name = "sequence " + Quote(*text);
  return absl::StrCat(name, " of model ", Quote(key.model));
}

void SequenceFates::Remember(const SequenceKey& key, std::string fate) {
  if (std::holds_alternative<std::monostate>(key.id)) return;
  if (newer_.size() >= kKept) older_ = std::exchange(newer_, {});
  newer_[key] = std::move(fate);
}

void SequenceFates::Forget(const SequenceKey& key) {
  newer_.erase(key);
  older_.erase(key);
}

absl::Status SequenceFates::NotOpen(const SequenceKey& key) const {
  std::string_view fate = "is not open";
  for (const auto* fates : {&older_, &newer_}) {
    if (const auto found = fates->find(key); found != fates->end()) fate = found->second;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      Describe(key), " ", fate, "; begin a sequence with the START flag (sequence_start)"));
}

}  // namespace parley::serving
