#pragma once

#include <memory>

#include "llm/model.h"

namespace parley::llm {

absl::StatusOr<std::unique_ptr<Session>> NewSession(std::shared_ptr<const Model> model,
                                                    SessionOptions options);

}  // namespace parley::llm
