#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "hub/environment.h"
#include "hub/hub.h"
#include "hub/repository.h"

namespace parley::hub {

// The snapshot of the revision as the hub has it now, with the files that Parley reads. If the hub
// cannot provide that, the cached one serves, unless it is damaged.
absl::StatusOr<std::filesystem::path> FetchRepository(const HuggingFace& hub,
                                                      const RepositoryName& name,
                                                      const Support& support,
                                                      const Observer& observer);

}  // namespace parley::hub
