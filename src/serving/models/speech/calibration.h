#pragma once

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "parley/recognizer.h"
#include "serving/models/speech/headroom.h"

namespace parley::serving {

// Finds what a model's live streams cost, from a few seconds of a built-in recording. The result
// gives the cost of a stream with those options. Blocks, so it is not for a worker.
absl::StatusOr<std::function<std::shared_ptr<StreamCost>(const StreamOptions&)>> Calibrate(
    Recognizer& recognizer, const DeviceId& device, const Headroom& headroom);

}  // namespace parley::serving
