#pragma once

#include "llm/model.h"

namespace parley::llm {

// Checks everything but the constraint's text, which is checked when it is compiled.
absl::Status CheckDecodeOptions(const Model& model, const DecodeOptions& options);

}  // namespace parley::llm
