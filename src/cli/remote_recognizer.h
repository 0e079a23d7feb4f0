#pragma once

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "parley/recognizer.h"

namespace parley::cli {

// A Recognizer whose work is done by `parley serve` at `address` (HOST:PORT). An empty `model`
// means the server's only one. It differs from a local one in these ways:
//  - info() is empty, and StreamOptions::work_class has no effect.
//  - Options that the server refuses fail the first chunk, not OpenStream.
//  - Any error from the server ends the stream, as does a server that is silent for 15 s.
absl::StatusOr<std::unique_ptr<Recognizer>> ConnectRecognizer(std::string_view address,
                                                              std::string_view model);

}  // namespace parley::cli
