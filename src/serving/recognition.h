// What a speech model takes. It answers with a Transcript for each utterance that a request closes,
// and then with the partial result if one is asked for.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "media/pcm.h"
#include "parley/recognizer.h"

namespace parley::serving {

class Upload;

struct StreamSetup {
  StreamOptions options;
  // The form of audio that comes as bytes. If neither is set, the first bytes decide between an
  // encoded file and 16-bit PCM.
  std::optional<PcmEncoding> pcm_encoding;
  bool is_file = false;
  int channels = 1;  // of PCM
  // Both are for a file, and count from 1. 0 means the track that has sound, and all its channels.
  int track = 0;
  int only_channel = 0;
  // The protocol's names for audio as bytes and as samples, which errors quote and blame.
  std::string audio_field = "audio";
  std::string_view samples_field = "samples";  // a literal
  std::vector<std::string> warnings;           // for the first final result
};

struct Recognition {
  // Bytes; samples in the 16-bit range; or a whole encoded file on the disk.
  using Audio = std::variant<std::string, std::vector<float>, std::shared_ptr<Upload>>;

  StreamSetup setup;  // read on a sequence's first request only
  Audio audio;
  bool finalize = false;  // close the utterance after this audio
  Partial partial = Partial::kNone;
  bool lattice = false;
};

}  // namespace parley::serving
