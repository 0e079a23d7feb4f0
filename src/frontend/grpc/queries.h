// The unary calls that are answered at once: health, metadata, config and statistics.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "serving/repository.h"
#include "serving/sequence_table.h"

namespace parley::frontend {

// Takes and gives serialized messages. UNIMPLEMENTED for any other method.
absl::StatusOr<std::string> AnswerQuery(std::string_view method, std::string_view request,
                                        const serving::Repository& models,
                                        const serving::SequenceTable& sequences);

}  // namespace parley::frontend
