// Recordings, images, the files of models, and the lists that people write.
#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/utf8.h"
#include "cli/common/inputs.h"
#include "cli/common/references.h"
#include "cli/transcribe/phrase_files.h"
#include "frontend/common/api_keys.h"
#include "frontend/kserve/json_view.h"
#include "frontend/kserve/message_json.h"
#include "fuzz/fuzz.h"
#include "hub/repository.h"
#include "hub/safetensors/checkpoint.h"
#include "llm/runtime/architecture.h"
#include "media/audio_reader.h"
#include "media/image_reader.h"
#include "media/pcm_stream.h"
#include "media/resampler.h"
#include "model_config.pb.h"
#include "serving/config/config_spec.h"
#include "serving/config/effective_config.h"
#include "serving/models/llm/llm_config.h"
#include "serving/models/speech/kaldi_config.h"
#include "serving/tracer.h"
#include "speech/kaldi/import/descriptor.h"
#include "speech/kaldi/import/model_options.h"
#include "speech/kaldi/import/word_import.h"
#include "synthesis/phrases.h"

namespace parley::fuzz {
namespace {

namespace fs = std::filesystem;
using Samples = std::vector<float>;

bool AreFinite(const Samples& samples) {
  return std::ranges::all_of(samples, [](float sample) { return std::isfinite(sample); });
}

std::optional<Samples> StreamPcm(PcmEncoding encoding,
                                 const std::vector<std::string_view>& pieces) {
  media::PcmStream stream({.encoding = encoding, .sample_rate = 16000});
  Samples samples;
  for (const std::string_view piece : pieces) {
    if (!stream.Decode(piece, false, samples).ok()) return std::nullopt;
  }
  if (!stream.Decode("", true, samples).ok()) return std::nullopt;
  const int rate = stream.format().sample_rate;
  Require(rate >= media::kMinSampleRate && rate <= media::kMaxSampleRate && AreFinite(samples));
  return samples;
}

bool ReadPcmStream(std::string_view input) {
  const auto encoding = static_cast<PcmEncoding>(input.size() % 8);
  const std::optional<Samples> samples = StreamPcm(encoding, {input});
  Require(samples == StreamPcm(encoding, Pieces(input)));
  return samples.has_value();
}

bool ReadRecording(std::string_view input) {
  auto reader = media::AudioReader::OpenBytes(std::string(input), "input");
  if (!reader.ok()) return false;
  Require(reader->sample_rate() >= media::kMinSampleRate &&
          reader->sample_rate() <= media::kMaxSampleRate && reader->channels() > 0);
  // A few bytes can stand for hours of silence.
  const auto samples = reader->ReadMixed(20'000);
  Require(!samples.ok() || AreFinite(*samples));
  return samples.ok() && !samples->empty();
}

bool ReadImage(std::string_view input) {
  constexpr int64_t kMaxPixels = 1 << 14;
  auto reader = media::ImageReader::Open(input, kMaxPixels);
  if (!reader.ok()) return false;
  const media::ImageSize size = reader->size();
  Require(size.width > 0 && size.height > 0 && int64_t{size.width} * size.height <= kMaxPixels);
  while (!reader->ended()) {
    if (!reader->Advance().ok()) return false;
  }
  Require(reader->Take().size() == size);
  return true;
}

bool ReadExif(std::string_view input) {
  const int orientation = media::ExifOrientation(input);
  Require(orientation >= 1 && orientation <= 8);
  return orientation > 1;
}

// As far as the loader and the back ends read it before they open the model's files.
bool CheckConfig(const absl::StatusOr<serving::ConfigPtr>& parsed) {
  if (!parsed.ok()) return false;
  static const std::vector folders = {
      FileOf("model/model.json", R"({"model": "a"})").parent_path()};
  const inference::ModelConfig& config = **parsed;
  serving::ConfigIssues issues;
  serving::ModelSpec spec = serving::ReadSpec(config, "model", issues);
  Require(!serving::ChooseVersions(config, {1, 3}, issues).empty() || !issues.errors.empty());
  serving::AssignBackend(config, {.name = spec.backend, .streams = !spec.backend.empty()}, spec,
                         issues);
  if (spec.backend == "kaldi") spec = serving::ReadKaldiConfig(spec, folders, {}, issues).spec;
  if (spec.backend == "llm") spec = serving::ReadLlmConfig({spec, folders}, issues).spec;
  if (!issues.errors.empty()) return false;
  inference::ModelConfig effective;
  serving::DescribeConfig(spec, 1000, effective);
  Require(
      frontend::kserve::JsonDocument::ParseObject(frontend::kserve::MessageJson(effective)).ok());
  return true;
}

bool ReadConfigText(std::string_view input) {
  return CheckConfig(serving::ReadConfigFile(FileOf("config.pbtxt", input)));
}

bool ReadConfigJson(std::string_view input) { return CheckConfig(serving::ParseConfigJson(input)); }

bool IsOneName(std::string_view name) {
  return !name.empty() && name[0] != '.' && name.find_first_of({"/\0", 2}) == name.npos;
}

// It reads the tensor "w", if that has one of a few shapes.
bool ReadSafetensors(std::string_view input) {
  const auto checkpoint = hub::Checkpoint::Open(FileOf("model.safetensors", input).parent_path());
  if (!checkpoint.ok()) return false;
  for (const std::vector<int64_t>& shape : {std::vector<int64_t>(), {4}, {2, 2}}) {
    const auto tensor = checkpoint->Find("w", shape);
    if (!tensor.ok()) continue;
    Samples values((*tensor)->elements);
    Require((*tensor)->bytes.size() >= values.size() * ((*tensor)->type == "F32" ? 4 : 2));
    const bool read = (*tensor)->Read(0, values).ok();
    Require(!read || AreFinite(values));
    return read;
  }
  return false;
}

bool ReadShardIndex(std::string_view input) {
  const fs::path index = FileOf("shards/model.safetensors.index.json", input);
  hub::Checkpoint::Open(index.parent_path()).IgnoreError();  // the shards are missing
  const auto shards = hub::ShardsToFetch(index);
  Require(!shards.ok() || std::ranges::all_of(*shards, IsOneName));
  return shards.ok();
}

bool ReadHubListing(std::string_view input) {
  const std::optional<hub::Listing> listing = hub::ParseListing(input);
  Require(!listing ||
          (IsOneName(listing->commit) && std::ranges::all_of(listing->files, IsOneName)));
  return listing.has_value();
}

bool ReadRepositoryName(std::string_view input) {
  const auto name = hub::RepositoryName::Parse(input);
  if (!name) return false;
  for (const fs::path& part : fs::path(name->id) / name->revision) {
    Require(part.empty() || IsOneName(part.native()));
  }
  return true;
}

bool ReadArchitecture(std::string_view input) {
  const auto model = llm::ReadArchitecture(FileOf("config.json", input));
  if (!model.ok()) return false;
  Require(model->query_size() > 0 && model->kv_size() > 0 && model->context_length > 0);
  for (const llm::Architecture::Layer& layer : model->layers) {
    Require(layer.window >= 0);
    const llm::Rotary& rotary = model->rotaries.at(layer.rotary);
    Require(std::ssize(rotary.frequencies) * 2 == model->head_size);
  }
  return true;
}

// The confined_to keeps the files that it names within the process's own folder.
bool ReadKaldiOptions(std::string_view input) {
  const fs::path file = FileOf("kaldi/model.conf", input);
  const speech::ModelRoot home{.folder = file.parent_path(), .confined_to = file.parent_path()};
  speech::ModelSpec spec;
  if (!speech::ReadModelOptions(file, home, {}, spec).ok()) {
    return speech::ReadPostprocessorOptions(file, home, spec).ok();
  }
  Require(spec.search.beam > 0 && spec.search.min_active <= spec.search.max_active);
  return true;
}

bool ReadDescriptor(std::string_view input) try {
  const speech::Expression sum = speech::ParseDescriptor(input, [](std::string_view name) {
    const int tensor = name == "ivector" ? speech::kIvectorTensor : speech::kFeatureTensor;
    return speech::Expression{.width = 4, .terms = {{.tensor = tensor, .width = 4}}};
  });
  for (const speech::Term& term : sum.Columns(1, sum.width - 1).terms) {
    Require(term.column >= 0 && term.column + term.width < sum.width);
  }
  return sum.terms.size() > 1;
} catch (const speech::NotPlannable&) {
  return false;
}

bool ReadWords(std::string_view input) {
  // An id in the millions is allowed, but takes the fuzzer seconds.
  const auto is_digit = [](char c, bool) { return absl::ascii_isdigit(c); };
  if (!std::ranges::search_n(input, 5, true, is_digit).empty()) return false;
  speech::WordList words(FileOf("words.txt", input));
  if (!words.ReadText().ok()) return false;
  Require(words.Pack()[0].bytes.size() <= 2 * input.size());
  return words.Check(1).ok();
}

bool ReadPhrases(std::string_view input) {
  const auto phrases = cli::ReadPhrases(FileOf("list", input));
  Require(!phrases.ok() || (!phrases->empty() && std::ranges::count(*phrases, "") == 0));
  return phrases.ok();
}

bool ReadBoosts(std::string_view input) {
  const auto boosts = cli::ReadBoosts(FileOf("list", input));
  if (!boosts.ok()) return false;
  for (const auto& [phrase, weight] : *boosts) Require(!std::isnan(weight));
  return true;
}

bool ReadReferences(std::string_view input) {
  const std::vector<cli::Input> inputs = {{"calls/a.wav", "a", "a"}, {"b c.wav", "b_c", "b c"}};
  const auto some = std::span(inputs).first(1 + input.size() % 2);
  const auto references = cli::ReadReferences(FileOf("list", input), some);
  Require(!references.ok() || references->size() == some.size());
  return references.ok();
}

// The recordings that it names are not opened.
bool ReadRecordingList(std::string_view input) {
  const std::vector<cli::Input> inputs = cli::ListInputs({{FileOf("wav.scp", input).string()}});
  std::set<std::string> keys;
  for (const cli::Input& each : inputs) {
    Require(IsOneName(each.stem.native()) && keys.insert(each.key).second);
  }
  return inputs.at(0).status.ok();
}

bool ReadKeys(std::string_view input) {
  const auto keys = frontend::ApiKeys::Read(FileOf("list", input), "");
  Require(!keys.ok() || !keys->Check("", frontend::Access::kUse).ok());
  return keys.ok();
}

bool ReadTraceFlags(std::string_view input) {
  const std::vector<std::string> flags = absl::StrSplit(input, '\n', absl::SkipEmpty());
  const auto options = serving::TraceOptions::Parse(flags);
  if (!options.ok()) return false;
  const serving::TraceSettingTexts texts = options->settings.ToTexts();
  Require(serving::TraceSettings::Defaults().Updated(texts).value().ToTexts() == texts);
  return true;
}

bool ReadUtf8(std::string_view input) {
  std::string held;
  std::string text;
  for (const std::string_view piece : Pieces(input)) MoveCharacters(held += piece, text);
  Require(IsUtf8(text) && held.size() < 4 && IsUtf8(input) == (text == input && held.empty()));
  return text == input;
}

bool ReadClauses(std::string_view input) {
  for (std::string_view rest = input; !rest.empty();) {
    const synthesis::Passage passage = synthesis::Passage::Take(rest, /*last=*/true);
    Require(!passage.text.empty() && rest.starts_with(passage.text));
    Require(passage.Lines().size() == passage.clauses.size());
    rest.remove_prefix(passage.text.size());
  }
  return IsUtf8(input);
}

bool ReadVoiceConfig(std::string_view input) {
  return synthesis::VoiceConfig::Read(FileOf("voice.onnx.json", input).replace_extension()).ok();
}

}  // namespace

std::vector<Target> FileTargets() {
  return {{"audio", {{"stream", ReadPcmStream}, {"file", ReadRecording}}},
          {"image", {{"file", ReadImage}, {"exif", ReadExif}}},
          {"config", {{"text", ReadConfigText}, {"json", ReadConfigJson}}},
          {"model",
           {{"safetensors", ReadSafetensors},
            {"index", ReadShardIndex},
            {"listing", ReadHubListing},
            {"name", ReadRepositoryName},
            {"architecture", ReadArchitecture},
            {"options", ReadKaldiOptions},
            {"descriptor", ReadDescriptor},
            {"voice", ReadVoiceConfig},
            {"words", ReadWords}}},
          {"lists",
           {{"phrases", ReadPhrases},
            {"boosts", ReadBoosts},
            {"references", ReadReferences},
            {"recordings", ReadRecordingList},
            {"keys", ReadKeys},
            {"trace", ReadTraceFlags},
            {"clauses", ReadClauses},
            {"utf8", ReadUtf8}}}};
}

}  // namespace parley::fuzz
