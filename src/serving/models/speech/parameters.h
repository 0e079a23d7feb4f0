// The request parameters of a speech model.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "media/pcm_stream.h"
#include "parley/recognizer.h"
#include "serving/request.h"

namespace parley::serving {

// What a sequence's first request says.
struct StreamParameters {
  StreamOptions options;
  // Neither is set if the request names no encoding.
  std::optional<media::PcmEncoding> pcm_encoding;
  bool file_encoding = false;
  std::vector<std::string> warnings;
};

absl::StatusOr<StreamParameters> ReadStreamParameters(const Request& request);

absl::StatusOr<bool> ReadFinalize(const Request& request);

}  // namespace parley::serving
