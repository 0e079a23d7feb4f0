// Sessions of a checkpoint with an encoder, on a ManualExecutor.
#pragma once

#include <cstdint>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#include "base/files.h"
#include "llm/media/media_service.h"
#include "media/audio_reader.h"
#include "session/rig.h"
#include "support/temp_dir.h"

namespace parley::test {

inline const std::filesystem::path kMediaReferences = "tests/llm/references/media";

inline std::string Bytes(const std::filesystem::path& file) {
  return Must(ReadFile(file, size_t{1} << 30));
}

// Some samples of the sample recording, as a WAV file that declares this rate.
inline Part Clip(int first, int count, uint32_t rate = 16000) {
  static const std::vector<float> samples =
      Must(Must(media::AudioReader::OpenFile("examples/sample.flac")).ReadMixed(1 << 20));
  std::string file;
  const auto add = [&](uint32_t value, size_t bytes) {
    file.append(reinterpret_cast<const char*>(&value), bytes);
  };
  file += "RIFF";
  add(36 + 2 * count, 4);
  file += "WAVEfmt ";
  for (const uint32_t word : {16U, 0x10001U, rate, 2 * rate, 0x100002U}) add(word, 4);
  file += "data";
  add(2 * count, 4);
  for (int i = first; i < first + count; ++i) add(static_cast<int>(samples.at(i)), 2);
  return Part::Audio(file);
}

class MediaModel : public Driver {
 public:
  explicit MediaModel(const std::filesystem::path& folder, EngineOptions options = {}) {
    options.cache_dir = cache_.path();
    parts = {.runtime = Must(llm::LoadRuntime(folder,
                                              {.precision = options.precision,
                                               .cache_dir = options.cache_dir,
                                               .cache_bytes = options.cache_bytes,
                                               .device = options.device},
                                              executor)),
             .tokenizer = Must(text::Tokenizer::Load(folder)),
             .executor = &executor};
    parts.chat_template = text::ChatTemplate::Load(parts.tokenizer);
    parts.media = Must(llm::LoadMediaService(
        folder, *parts.tokenizer, parts.runtime->info().embedding_size, options, executor));
    engine = llm::MakeEngine(parts);
  }
  ~MediaModel() { executor.RunAll(); }

  std::unique_ptr<Session> Open(SessionOptions options = {}) const {
    return Must(engine->OpenSession(std::move(options)));
  }

  // The embeddings of all its pieces.
  std::vector<float> Embed(Part part) {
    const auto never = std::make_shared<std::atomic<bool>>(false);
    Outcome<llm::MediaItem> measured;
    parts.media->Measure("embeddings", {std::make_shared<Part>(std::move(part))}, never,
                         measured.Sink());
    executor.RunAll();
    Outcome<llm::MediaService::Result> result;
    parts.media->Encode(Must(*measured), never, result.Sink());
    executor.RunAll();
    const auto encoded = Must(*result).encoded;
    std::vector<float> values;
    for (const auto& piece : encoded->pieces) {
      values.insert(values.end(), piece->values.begin(), piece->values.end());
    }
    return values;
  }

  llm::ModelParts parts;
  std::unique_ptr<Engine> engine;

 private:
  TempDir cache_;
};

}  // namespace parley::test
