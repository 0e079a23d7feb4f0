#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "cli/common/server_flags.h"
#include "parley/recognizer.h"

namespace parley::cli {

// A Recognizer whose work is done by `parley serve`. An empty `model` means its only speech model.
// It differs from a local one in these ways:
//  - info() is empty, and WorkClass::kInteractive counts as live audio.
//  - Options that the server refuses fail the first chunk, not OpenStream.
//  - Any error from the server ends the stream, as does a server that is silent for 15 s.
absl::StatusOr<std::unique_ptr<Recognizer>> ConnectRecognizer(const ServerFlags& server,
                                                              const std::string& model);

}  // namespace parley::cli
