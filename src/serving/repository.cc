#include "serving/repository.h"

#include <mutex>
#include <ranges>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"

namespace parley::serving {

void Repository::Replace(const std::string& name, const std::vector<ModelHandle>& versions) {
  const std::unique_lock lock(mutex_);
  if (versions.empty() && !models_.contains(name)) return;
  Entry& entry = models_[name];
  for (auto& [version, model] : std::exchange(entry.served, {})) {
    entry.retired.insert(entry.retired.begin(), std::move(model));
    entry.unloaded.insert(version);
  }
  for (const ModelHandle& model : versions) {
    entry.served[model->spec().version] = model;
    entry.unloaded.erase(model->spec().version);
  }
}

void Repository::AddAlias(const std::string& alias, const std::string& name) {
  const std::unique_lock lock(mutex_);
  aliases_.try_emplace(alias, name);
}

Repository::Entries::const_iterator Repository::Locate(std::string_view name) const {
  const auto found = models_.find(name);
  const auto alias = found == models_.end() ? aliases_.find(name) : aliases_.end();
  return alias == aliases_.end() ? found : models_.find(alias->second);
}

bool Repository::Sweep() {
  std::vector<ModelHandle> unused;  // destroyed after the lock is released
  bool left = false;
  const std::unique_lock lock(mutex_);
  for (auto& [name, entry] : models_) {
    for (ModelHandle& model : entry.retired) {
      if (model.use_count() == 1) unused.push_back(std::move(model));
    }
    std::erase(entry.retired, nullptr);
    left |= !entry.retired.empty();
  }
  return left;
}

absl::StatusOr<const Repository::Entry*> Repository::EntryOf(std::string_view name,
                                                             bool unloaded_too) const {
  const auto found = Locate(name);
  if (found != models_.end()) {
    if (unloaded_too || !found->second.served.empty()) return &found->second;
    return absl::NotFoundError(absl::StrCat("model ", Quote(name), " is unloaded; load it first"));
  }
  std::vector<std::string_view> names;
  for (const auto& [key, entry] : models_) {
    if (!entry.served.empty()) names.emplace_back(key);
  }
  return absl::NotFoundError(absl::StrCat("unknown model ", Quote(name), "; this server has",
                                          names.empty() ? " none loaded" : ": ",
                                          absl::StrJoin(names, ", ")));
}

absl::StatusOr<ModelHandle> Repository::Find(std::string_view name,
                                             std::string_view version) const {
  const std::shared_lock lock(mutex_);
  PARLEY_ASSIGN_OR_RETURN(const Entry* entry, EntryOf(name, !version.empty()));
  if (version.empty()) return entry->served.rbegin()->second;
  int64_t number = 0;
  if (!absl::SimpleAtoi(version, &number) || number < 0) {
    return Invalid("the model version ", Quote(version),
                   " is not a number; leave it empty for the highest");
  }
  const auto found = entry->served.find(number);
  if (found != entry->served.end()) return found->second;
  if (entry->unloaded.contains(number)) {
    return absl::UnavailableError(absl::StrCat("version ", number, " of model ", Quote(name),
                                               " is unloaded; load it, or name another"));
  }
  const auto numbers = std::views::keys(entry->served);
  return absl::NotFoundError(absl::StrCat("model ", Quote(name), " has no version ", number,
                                          "; it has: ", numbers.empty() ? "none" : "",
                                          absl::StrJoin(numbers, ", ")));
}

absl::StatusOr<std::vector<ModelHandle>> Repository::FindVersions(std::string_view name,
                                                                  std::string_view version) const {
  if (!version.empty()) {
    PARLEY_ASSIGN_OR_RETURN(ModelHandle model, Find(name, version));
    return std::vector{std::move(model)};
  }
  const std::shared_lock lock(mutex_);
  PARLEY_ASSIGN_OR_RETURN(const Entry* entry, EntryOf(name, false));
  const auto models = std::views::values(entry->served);
  return std::vector(models.begin(), models.end());
}

std::vector<ModelHandle> Repository::FindFormer(std::string_view name,
                                                std::string_view version) const {
  std::vector<ModelHandle> former;
  int64_t number = 0;
  if (!version.empty() && !absl::SimpleAtoi(version, &number)) return former;
  const std::shared_lock lock(mutex_);
  const auto found = Locate(name);
  if (found == models_.end()) return former;
  const Entry& entry = found->second;
  for (const ModelHandle& model : entry.retired) {
    if (version.empty() || model->spec().version == number) former.push_back(model);
  }
  if (!version.empty()) return former;
  for (const auto& [lower, model] : entry.served | std::views::reverse | std::views::drop(1)) {
    former.push_back(model);
  }
  return former;
}

std::vector<ModelHandle> Repository::All() const {
  const std::shared_lock lock(mutex_);
  std::vector<ModelHandle> all;
  for (const auto& [name, entry] : models_) {
    for (const auto& [version, model] : entry.served) all.push_back(model);
  }
  return all;
}

std::map<int64_t, Repository::State> Repository::StatesOf(std::string_view name) const {
  std::map<int64_t, State> states;
  const std::shared_lock lock(mutex_);
  const auto found = models_.find(name);
  if (found == models_.end()) return states;
  const Entry& entry = found->second;
  for (const int64_t version : entry.unloaded) states[version] = State::kUnloaded;
  for (const ModelHandle& model : entry.retired) states[model->spec().version] = State::kRetiring;
  for (const auto& [version, model] : entry.served) states[version] = State::kReady;
  return states;
}

}  // namespace parley::serving
