// What `parley serve` is to load, and with which back ends.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "cli/serve/serve_flags.h"
#include "serving/config/model_control.h"

namespace parley::cli {

// Downloads the models that the flags name, or the default one if they name none.
absl::StatusOr<serving::ControlOptions> ControlOptionsOf(const ServeFlags& flags,
                                                         std::vector<serving::Backend> backends);

}  // namespace parley::cli
