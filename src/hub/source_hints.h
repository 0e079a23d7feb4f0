// What to tell a user whose SOURCE is no model.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "hub/hub.h"

namespace parley::hub {

// `what` is or holds GGUF. `original` is the repository that it was made from, or empty.
absl::Status RefuseGguf(std::string_view what, std::string_view original = {});

// Whether a folder has GGUF files, and nothing that could be another model.
bool HoldsOnlyGguf(const std::filesystem::path& folder);

absl::Status RefuseFile(const std::filesystem::path& file);

// For a name that is no folder, Vosk name or repository.
absl::Status RefuseName(std::string_view source, std::span<const CachedModel> cached);

// "; did you mean A or B?", for the cached models that `name` gives without their owner or
// revision. Empty if there are none.
std::string SuggestCached(std::string_view name, std::span<const CachedModel> cached);

}  // namespace parley::hub
