#include "serving/repository.h"

#include <mutex>
#include <ranges>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "serving/quote.h"

namespace parley::serving {
namespace {

template <typename Map>
std::string KeysOf(const Map& map) {
  return absl::StrJoin(
      map, ", ", [](std::string* text, const auto& row) { absl::StrAppend(text, row.first); });
}

}  // namespace

absl::Status Repository::Add(const ModelHandle& model) {
  const ModelSpec& spec = model->spec();
  const std::unique_lock lock(mutex_);
  if (models_[spec.name].try_emplace(spec.version, model).second) {
    return absl::OkStatus();
  }
  return absl::AlreadyExistsError(
      absl::StrCat("two models are named ", Quote(spec.name), "; give one of them another name"));
}

absl::StatusOr<const Repository::Versions*> Repository::VersionsOf(std::string_view name) const {
  const auto found = models_.find(name);
  if (found != models_.end()) return &found->second;
  return absl::NotFoundError(
      absl::StrCat("unknown model ", Quote(name), "; this server has: ", KeysOf(models_)));
}

absl::StatusOr<ModelHandle> Repository::Find(std::string_view name,
                                             std::string_view version) const {
  const std::shared_lock lock(mutex_);
  PARLEY_ASSIGN_OR_RETURN(const Versions* versions, VersionsOf(name));
  if (version.empty()) return versions->rbegin()->second;
  int64_t number = 0;
  if (!absl::SimpleAtoi(version, &number) || number < 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the model version ", Quote(version), " is not a number; leave it empty for the highest"));
  }
  const auto found = versions->find(number);
  if (found != versions->end()) return found->second;
  return absl::NotFoundError(absl::StrCat("model ", Quote(name), " has no version ", number,
                                          "; it has: ", KeysOf(*versions)));
}

absl::StatusOr<std::vector<ModelHandle>> Repository::FindVersions(std::string_view name,
                                                                  std::string_view version) const {
  if (!version.empty()) {
    PARLEY_ASSIGN_OR_RETURN(ModelHandle model, Find(name, version));
    return std::vector{std::move(model)};
  }
  const std::shared_lock lock(mutex_);
  PARLEY_ASSIGN_OR_RETURN(const Versions* versions, VersionsOf(name));
  const auto models = std::views::values(*versions);
  return std::vector(models.begin(), models.end());
}

std::vector<ModelHandle> Repository::All() const {
  const std::shared_lock lock(mutex_);
  std::vector<ModelHandle> all;
  for (const auto& [name, versions] : models_) {
    for (const auto& [version, model] : versions) all.push_back(model);
  }
  return all;
}

}  // namespace parley::serving
