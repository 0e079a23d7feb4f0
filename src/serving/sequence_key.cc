#include "serving/sequence_key.h"

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "serving/quote.h"

namespace parley::serving {

std::string Describe(const SequenceKey& key) {
  std::string name = "a request";
  if (const auto* number = std::get_if<uint64_t>(&key.id))
    name = absl::StrCat("sequence ", *number);
  if (const auto* text = std::get_if<std::string>(&key.id)) name = "sequence " + Quote(*text);
  return absl::StrCat(name, " of model ", Quote(key.model));
}

void EndReasons::Remember(const SequenceKey& key, std::string reason) {
  if (std::holds_alternative<std::monostate>(key.id)) return;
  if (newer_.size() >= kKept) older_ = std::exchange(newer_, {});
  newer_[key] = std::move(reason);
}

void EndReasons::Forget(const SequenceKey& key) {
  newer_.erase(key);
  older_.erase(key);
}

absl::Status EndReasons::NotOpen(const SequenceKey& key) const {
  std::string_view reason = "is not open";
  for (const auto* reasons : {&older_, &newer_}) {
    if (const auto found = reasons->find(key); found != reasons->end()) reason = found->second;
  }
  return Invalid(Describe(key), " ", reason,
                 "; begin a sequence with the START flag (sequence_start)");
}

}  // namespace parley::serving
