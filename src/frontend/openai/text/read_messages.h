// The fields that only a chat has, its messages and its tools.
#pragma once

#include <map>

#include "absl/status/statusor.h"
#include "serving/generation.h"

namespace parley::frontend::openai {

class Field;

// Counts the files of each kind in a chat.
using FileCounts = std::map<Part::Kind, size_t>;

// From a data: URL, or from an object that has one as its `url`.
absl::StatusOr<Part> ReadImage(const Field& image, FileCounts& counts);

absl::Status ReadMessages(const Field& messages, Chat& chat);
absl::Status ReadTools(const Field& body, Chat& chat);

}  // namespace parley::frontend::openai
