// The settings of a realtime transcription session.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/openai/audio/hints.h"

namespace parley::frontend::openai {

// The API has two shapes, whose events differ a little.
enum class Dialect { kCurrent, kBeta };

struct AudioFormat {
  using Encoding = media::PcmEncoding;
  static constexpr int kPcmRate = 24000;
  static constexpr int kG711Rate = 8000;

  bool operator==(const AudioFormat&) const = default;
  int bytes_per_second() const { return encoding == Encoding::kS16 ? 2 * rate : rate; }

  Encoding encoding = Encoding::kS16;
  int rate = kPcmRate;
};

struct EncodingNames {
  AudioFormat::Encoding encoding;
  std::string_view current;
  std::string_view beta;
};

inline constexpr auto kEncodingNames =
    std::to_array<EncodingNames>({{AudioFormat::Encoding::kS16, "audio/pcm", "pcm16"},
                                  {AudioFormat::Encoding::kMulaw, "audio/pcmu", "g711_ulaw"},
                                  {AudioFormat::Encoding::kAlaw, "audio/pcma", "g711_alaw"}});

inline constexpr std::string_view kIncludeLogprobs = "item.input_audio_transcription.logprobs";

struct TurnDetection {
  bool operator==(const TurnDetection&) const = default;

  bool on = true;
  int silence_ms = 500;
  int prefix_padding_ms = 300;
};

// What an update leaves out stays as it is.
struct SessionUpdate {
  std::optional<AudioFormat> format;
  std::optional<std::string> model;
  std::optional<std::string> language;
  std::optional<std::vector<std::string>> languages;
  std::optional<std::string> prompt;
  std::optional<std::vector<std::string>> keywords;
  std::optional<TurnDetection> turn_detection;
  std::optional<bool> logprobs;
};

struct SessionSettings {
  bool operator==(const SessionSettings&) const = default;

  SessionSettings With(SessionUpdate update) const;
  TurnDetection turns() const;

  serving::StreamSetup ToSetup() const;
  std::string ToJson(const std::string& session_id, Dialect dialect) const;

  AudioFormat format;
  std::string model;  // as the client named it
  Hints hints;
  std::optional<TurnDetection> turn_detection;  // once the client has chosen
  bool logprobs = false;
};

}  // namespace parley::frontend::openai
