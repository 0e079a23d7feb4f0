// Wyoming's events: a line of JSON, and then as much more JSON and payload as the line announces.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace parley::frontend::wyoming {

inline constexpr size_t kMaxJsonBytes = 64 << 10;  // of the line, and of the JSON after it

struct AudioFormat {
  int rate = 0;
  int width = 0;  // the bytes of a sample
  int channels = 0;

  bool operator==(const AudioFormat&) const = default;
};

// What Parley needs of a client's event.
struct Event {
  std::string type;
  std::string name;      // of transcribe, or of the voice
  std::string language;  // of transcribe, or of the voice
  std::string speaker;   // of the voice
  std::string text_format;
  std::vector<std::string> terms;  // of transcribe
  std::string text;                // of ping, synthesize and synthesize-chunk
  AudioFormat format;              // of audio-chunk
  std::string payload;
};

// Removes the first event from `input`. Nothing if it is incomplete. `needed` starts at 0, and
// remembers the size of an unfinished event, so that its first line is not parsed over and over.
absl::StatusOr<std::optional<Event>> TakeEvent(std::string_view& input, size_t max_payload_bytes,
                                               size_t& needed);

struct ModelInfo {
  std::string name;
  std::vector<std::string> languages;
  std::vector<std::string> speakers;
};

std::string InfoEvent(const std::vector<ModelInfo>& models, const std::vector<ModelInfo>& voices);
// For 16-bit mono sound.
std::string AudioEvent(std::string_view type, int rate, std::string_view payload);
std::string EmptyEvent(std::string_view type);
std::string TranscriptEvent(std::string_view text, std::string_view language);
std::string PongEvent(std::string_view text);
std::string ErrorEvent(const absl::Status& status);

}  // namespace parley::frontend::wyoming
