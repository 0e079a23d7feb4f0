#include "synthesis/voice_config.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/errors.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "json/json.h"
#include "json/text.h"
#include "media/resampler.h"

namespace parley::synthesis {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxConfigBytes = 1 << 20;
constexpr int kMaxSpeakers = 10'000;
constexpr size_t kMaxIdsOfPhoneme = 4;
constexpr size_t kSpeakersInError = 10;

fs::path ConfigOf(const fs::path& voice) { return voice.string() + ".json"; }

const Json& At(const Json& object, std::string_view key) {
  static const Json none;
  const Json* member = Member(object, key);
  return member != nullptr ? *member : none;
}

std::string TextOf(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

template <typename Number>
absl::StatusOr<Number> Read(const Json& object, std::string_view key, Number least, Number most,
                            std::optional<Number> by_default = std::nullopt) {
  const Json& value = At(object, key);
  if (value.is_null() && by_default) return *by_default;
  if (value.is_number() && value.get<double>() >= least && value.get<double>() <= most) {
    return value.get<Number>();
  }
  return Invalid(key, " must be a number from ", least, " to ", most);
}

absl::Status ReadSpeakers(const Json& json, VoiceConfig& config) {
  PARLEY_ASSIGN_OR_RETURN(const int count, Read<int>(json, "num_speakers", 0, kMaxSpeakers));
  if (count <= 1) return absl::OkStatus();
  std::vector<std::string>& names = config.info.speakers;
  for (int id = 0; id < count; ++id) {
    names.push_back(absl::StrCat(id));
    config.speaker_ids.push_back(id);
  }
  const Json& map = At(json, "speaker_id_map");
  for (const auto& entry : map.items()) {
    PARLEY_ASSIGN_OR_RETURN(const int id, Read<int>(map, entry.key(), 0, count - 1));
    names[id] = entry.key();
  }
  PARLEY_ASSIGN_OR_RETURN(const int first, Read<int>(json, "default_speaker_id", 0, count - 1, 0));
  std::swap(names[0], names[first]);
  std::swap(config.speaker_ids[0], config.speaker_ids[first]);
  return absl::OkStatus();
}

absl::Status ReadPhonemes(const Json& json, VoiceConfig& config) {
  const std::string type = TextOf(At(json, "phoneme_type"));
  if (type.empty() || type == "espeak") {
    const std::string& name = config.espeak_voice = TextOf(At(At(json, "espeak"), "voice"));
    const auto plain = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
    if (name.empty() || !std::ranges::all_of(name, plain)) {
      return Invalid("espeak.voice must name a language of eSpeak NG, such as \"en-us\"");
    }
  } else if (type != "text") {
    return Invalid("phoneme_type is ", JsonString(type), "; choose a voice with espeak or text");
  }
  for (const auto& entry : At(json, "phoneme_id_map").items()) {
    const Json& ids = entry.value();
    if (!ids.is_array() || ids.size() > kMaxIdsOfPhoneme ||
        !std::ranges::all_of(ids, &Json::is_number_unsigned)) {
      return Invalid("phoneme_id_map must give each phoneme up to ", kMaxIdsOfPhoneme, " ids");
    }
    config.ids[entry.key()] = ids.get<std::vector<int64_t>>();
  }
  if (!config.ids.contains("^") || !config.ids.contains("$") || !config.ids.contains("_")) {
    return Invalid("phoneme_id_map must have ^, $ and _");
  }
  for (const Json& vowels : At(json, "vowel_clusters")) {
    std::string cluster = absl::StrJoin(StringsOf(vowels).value_or(std::vector<std::string>()), "");
    if (!cluster.empty()) config.clusters.push_back(std::move(cluster));
  }
  std::ranges::sort(config.clusters, std::greater(), &std::string::size);
  return absl::OkStatus();
}

absl::StatusOr<VoiceConfig> Parse(std::string_view text) {
  PARLEY_ASSIGN_OR_RETURN(const Json json, ParseJsonObject(text, "the file"));
  VoiceConfig config;
  PARLEY_ASSIGN_OR_RETURN(
      config.info.sample_rate,
      Read<int>(At(json, "audio"), "sample_rate", media::kMinSampleRate, media::kMaxSampleRate));
  const Json& inference = At(json, "inference");
  PARLEY_ASSIGN_OR_RETURN(config.noise_scale, Read<float>(inference, "noise_scale", 0, 2, 0.667F));
  PARLEY_ASSIGN_OR_RETURN(config.noise_w, Read<float>(inference, "noise_w", 0, 2, 0.8F));
  PARLEY_ASSIGN_OR_RETURN(config.length_scale, Read<float>(inference, "length_scale", 0.1F, 4, 1));
  PARLEY_RETURN_IF_ERROR(ReadPhonemes(json, config));
  PARLEY_RETURN_IF_ERROR(ReadSpeakers(json, config));
  const std::string code = TextOf(At(At(json, "language"), "code"));
  config.info.language =
      absl::StrReplaceAll(code.empty() ? config.espeak_voice : code, {{"_", "-"}});
  return config;
}

}  // namespace

std::vector<fs::path> FindVoices(const fs::path& path) {
  std::error_code error;
  std::vector<fs::path> files = {path};
  for (fs::directory_iterator it(path, error), end; it != end; it.increment(error)) {
    files.push_back(it->path());
  }
  std::erase_if(files, [&](const fs::path& file) {
    return file.extension() != ".onnx" || !is_regular_file(file, error) ||
           !is_regular_file(ConfigOf(file), error);
  });
  return files;
}

absl::StatusOr<VoiceConfig> VoiceConfig::Read(const fs::path& voice) {
  PARLEY_ASSIGN_OR_RETURN(const std::string text, ReadFile(ConfigOf(voice), kMaxConfigBytes));
  absl::StatusOr<VoiceConfig> config = Parse(text);
  if (config.ok()) return config;
  return Invalid("in ", ConfigOf(voice).string(), ", ", config.status().message());
}

absl::StatusOr<int64_t> VoiceConfig::SpeakerId(std::string_view speaker) const {
  const std::vector<std::string>& names = info.speakers;
  if (speaker.empty()) return names.empty() ? 0 : speaker_ids[0];
  if (const auto named = std::ranges::find(names, speaker); named != names.end()) {
    return speaker_ids[named - names.begin()];
  }
  if (size_t id = 0; absl::SimpleAtoi(speaker, &id) && id < std::max<size_t>(names.size(), 1)) {
    return static_cast<int64_t>(id);
  }
  const auto shown = std::span(names).first(std::min(names.size(), kSpeakersInError));
  return Blame("speaker", Invalid("the voice has no speaker ", JsonString(speaker.substr(0, 60)),
                                  names.empty() ? "; it has only one, so name none"
                                                : absl::StrCat("; use a number below ",
                                                               names.size(), ", or a name such as ",
                                                               absl::StrJoin(shown, ", "))));
}

}  // namespace parley::synthesis
