// From a model's folder to its versions in memory. Warnings go to the log.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "serving/backend.h"
#include "serving/config/model_store.h"

namespace parley::serving {

// A model whose config has passed the quick checks.
struct ModelPlan {
  // Loads all versions, or fails as a whole.
  absl::StatusOr<std::vector<ModelHandle>> Load() const;

  std::string name;
  std::string config_name;  // for errors
  std::vector<Backend::Load> versions;
};

// `config_json` comes from a client, and stands in for the folder's config.pbtxt. All of a
// config's faults are reported together.
absl::StatusOr<ModelPlan> PlanModel(const StoredModel& stored,
                                    const std::optional<std::string>& config_json,
                                    std::span<const Backend> backends);

}  // namespace parley::serving
