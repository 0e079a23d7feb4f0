#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "triton_backend/abi.h"
#include "triton_backend/config.h"
#include "triton_backend/dispatcher.h"

namespace parley::triton {

// Also sizes the worker pool.
absl::StatusOr<BackendSettings> LoadSettings(Backend* backend);

// Completes the model's config if Triton wants that, and loads what it names.
absl::StatusOr<std::shared_ptr<Dispatcher>> LoadModel(Model* model,
                                                      const BackendSettings& settings);

}  // namespace parley::triton
