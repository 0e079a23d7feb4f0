#pragma once

#include "llm/model.h"

namespace parley::llm {

// All but the constraint's own text, which is checked when it is compiled.
absl::Status CheckDecodeOptions(const Model& model, const DecodeOptions& options);

}  // namespace parley::llm
