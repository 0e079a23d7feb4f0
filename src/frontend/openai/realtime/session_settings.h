// The settings of a realtime session.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/openai/audio/hints.h"
#include "serving/conversation.h"

namespace parley::frontend::openai {

// The API has two shapes, whose events differ a little.
enum class Dialect { kCurrent, kBeta };

struct AudioFormat {
  using Encoding = PcmEncoding;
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
  bool semantic = false;
  bool unhurried = false;  // its eagerness is low
  std::optional<int> silence_ms;
  int prefix_padding_ms = 300;
  bool create_response = true;
  bool interrupt_response = true;
};

// What a conversation sets for all its responses, and response.create for one.
struct ResponseSettings {
  bool operator==(const ResponseSettings&) const = default;

  void Update(const ResponseSettings& update);
  AudioFormat audio_format() const { return format.value_or(AudioFormat()); }
  // Those that a session and a response both show.
  std::string OutputMembers(Dialect dialect) const;

  std::optional<std::string> instructions;
  std::optional<bool> audio;
  std::optional<AudioFormat> format;
  std::optional<std::string> voice;
  std::optional<float> speed;
  std::optional<int> max_tokens;  // 0 is no limit
  std::optional<float> temperature;
  std::optional<std::string> reasoning_effort;
  // JSON, since an update may replace either of the two.
  std::optional<std::string> tools;
  std::optional<std::string> tool_choice;
  std::optional<bool> parallel_calls;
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
  std::optional<bool> converses;
  std::optional<std::string> voice_model;
  ResponseSettings response;
};

struct SessionSettings {
  bool operator==(const SessionSettings&) const = default;

  SessionSettings With(const SessionUpdate& update) const;
  TurnDetection turns() const;

  serving::StreamSetup ToSetup() const;
  // Whether ToSetup gives the same.
  bool HearsAs(const SessionSettings& other) const;
  // Fills in the setup and the sampling of a conversation.
  absl::Status Describe(serving::VoiceInput& input) const;
  std::string ToJson(const std::string& session_id, Dialect dialect) const;

  AudioFormat format;
  std::string model;  // as the client named it
  Hints hints;
  std::optional<TurnDetection> turn_detection;  // once the client has chosen
  bool logprobs = false;

  bool converses = false;
  std::string voice_model;  // as the client named it
  ResponseSettings response;
};

}  // namespace parley::frontend::openai
