// Speech recognition inside your own process.
//
//   auto recognizer = parley::Recognizer::Load("vosk-model-small-en-us-0.15");
//   if (!recognizer.ok()) return recognizer.status();
//   auto stream = (*recognizer)->OpenStream({.sample_rate = 16000});
//   if (!stream.ok()) return stream.status();
//   while (microphone.Read(samples)) {
//     auto partial = (*stream)->Push({.samples = samples, .partial = parley::Partial::kText});
//     if (partial.ok()) Show(partial->back().text);
//   }
//   auto result = (*stream)->Push({.last = true});
//
// Chunks of different streams are batched. The final words depend neither on the sizes of the
// chunks nor on which streams share a batch.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "parley/device.h"
#include "parley/precision.h"
#include "parley/transcript.h"
#include "parley/workers.h"

namespace parley {

// One step of the engine over several streams. An encoder counts as the network, and its
// decoder as the search.
struct BatchReport {
  int streams = 0;
  std::chrono::nanoseconds features{0};
  std::chrono::nanoseconds ivectors{0};
  std::chrono::nanoseconds network{0};
  std::chrono::nanoseconds search{0};
  int64_t narrowed_frames = 0;  // frames whose beam shrank because a GPU search queue was full
};

struct RecognizerOptions {
  Precision precision = Precision::kAuto;
  // Kaldi options without their dashes, such as {"beam", "12"}. They override the model's own.
  std::map<std::string, std::string> kaldi_options;
  // Where files derived from the model are kept. Empty means the user's cache folder.
  std::filesystem::path cache_dir;
  // The most memory for the expanded states of a lookahead graph, which all streams share.
  size_t graph_cache_bytes = size_t{128} << 20;
  // Called on a worker thread after each batch, from several threads at once.
  std::function<void(const BatchReport&)> on_batch;
  // For a Kaldi model: the folder of a Parakeet or Whisper model, which decodes each utterance
  // again and gives its final result.
  std::filesystem::path second_pass;
  // If set, a Kaldi model's option files can name only files within this folder.
  std::filesystem::path confined_to;
  DeviceId device;
  // For a Nemotron model: how far a chunk reaches beyond its first frame of 80 ms. More is cheaper
  // and more accurate, and delays the words. The default is the model's.
  std::optional<int> lookahead_ms;
};

// A Kaldi model named file by file, for one that has none of the usual folder layouts.
struct KaldiFiles {
  std::filesystem::path config;          // online.conf, which names the feature and i-vector files
  std::filesystem::path acoustic_model;  // final.mdl
  std::filesystem::path graph;           // HCLG.fst
  std::filesystem::path words;           // words.txt
  std::filesystem::path postprocessor;   // options for lattices; may be empty
};

struct RecognizerInfo {
  int sample_rate = 0;
  Precision precision = Precision::kFp32;
  // What an operator should know about the loaded model, such as that it runs on a slower path.
  std::vector<std::string> notes;
  // Why AudioChunk::lattice is refused; empty if it is not.
  std::string why_no_lattices;
  // What StreamOptions::language may name, such as "en" and "en-US". Empty if that is not known.
  std::vector<std::string> languages;
  // The model decodes audio as it comes, so partial results are cheap and settle. Otherwise it
  // decodes whole spans between pauses, as Parakeet and Whisper do.
  bool streaming = true;
  // Whether it takes StreamOptions::boost.
  bool boosts = true;
  // Whether it takes StreamOptions::translate.
  bool translates = false;
  // About how much memory a stream takes at most, with its share of a batch.
  size_t stream_bytes = size_t{3} << 20;
};

struct StreamOptions {
  static constexpr int kMaxEndpointSilenceMs = 60'000;
  static constexpr int kTurnSilenceMs = 350;
  static constexpr int kMaxAlternatives = 100;
  static constexpr float kMaxBoost = 20;  // in either direction
  static constexpr float kKeywordBoost = 4;

  static constexpr int kMaxBeamSize = 8;
  static constexpr size_t kMaxPromptBytes = 16 << 10;
  static constexpr size_t kMaxKeywordBytes = 64 << 10;  // of all keywords together

  // The rate of the samples that will be pushed. 0 means the model's own.
  int sample_rate = 0;
  WorkClass work_class = WorkClass::kLiveAudio;
  // Close and report an utterance at each endpoint, instead of one result at the end.
  bool segments = false;
  // The silence after speech that makes an endpoint. The default is the model's.
  std::optional<int> endpoint_silence_ms;
  // How many of the best word sequences a final result lists.
  int alternatives = 0;
  // Recognize only these phrases. "[unk]" stands for any other speech.
  std::vector<std::string> phrases;
  // Favour these phrases. A weight is a bonus for each word, in log-probability; try 3 to 5.
  std::map<std::string, float> boost;
  // Phrases to expect, as a hint that no model refuses. A Kaldi model boosts those whose words it
  // knows, Parakeet and Nemotron boost them all, and Whisper adds them to its prompt.
  std::vector<std::string> keywords;

  // The spoken language, such as "de"; empty detects it. A model that is known to lack it refuses.
  std::string language;
  // The candidates for language detection. Those that the model does not know are left out.
  std::vector<std::string> languages;
  // Have Whisper translate the speech into English.
  bool translate = false;
  // Text that Whisper takes as said before, to guide spelling and style. If long, its end is used.
  std::string prompt;
  // 0 means the model's default: 5 for Whisper, and for the others 1, or 4 with phrases to boost.
  int beam_size = 0;
  // With `segments`, for a dialogue: the voice detector finds the endpoints, by default after
  // kTurnSilenceMs, and each utterance is transcribed ahead, at the first sign of a pause.
  bool turns = false;
};

// How much of a partial result a chunk asks for.
enum class Partial { kNone, kText, kWords };

struct AudioChunk {
  // Mono, in the 16-bit range (±32768).
  std::vector<float> samples;
  // Ends the stream.
  bool last = false;
  // Closes the current utterance after these samples.
  bool finalize = false;
  Partial partial = Partial::kNone;
  // Fill Transcript::lattice in the final results of this chunk.
  bool lattice = false;
  // Run at the priority of files, from this chunk until one without the flag.
  bool yields = false;
};

// One audio stream. Thread-safe; chunks are processed in the order of the calls. It keeps its model
// alive. Destroying it cancels it and does not block, so a callback may do that.
class SpeechStream {
 public:
  // A final result for each utterance that the chunk closed. Then, unless the chunk is last or
  // finalizes (when a final result always ends the list), the partial result if it asked for one.
  using Results = absl::StatusOr<std::vector<Transcript>>;
  using Callback = absl::AnyInvocable<void(Results) &&>;

  static constexpr size_t kMaxWaitingChunks = 1024;
  static constexpr size_t kMaxWaitingSamples = size_t{1} << 28;

  virtual ~SpeechStream() = default;

  // Calls `done` exactly once: on a worker thread, which it must not block, or before returning if
  // the chunk is refused. A refused chunk leaves the stream as it was: INVALID_ARGUMENT for samples
  // that are not finite, RESOURCE_EXHAUSTED past the limits above, FAILED_PRECONDITION after the
  // last chunk, CANCELLED after Cancel.
  virtual void PushAsync(AudioChunk chunk, Callback done) = 0;

  // Ends the stream. Unfinished chunks get CANCELLED within one batch.
  virtual void Cancel() = 0;

  // PushAsync, and waits. Not for use in a callback.
  Results Push(AudioChunk chunk);
};

// A loaded model. Thread-safe.
class Recognizer {
 public:
  // Loads a Vosk (v1 or v2) or Kaldi online model folder, or a checkpoint of Parakeet,
  // Nemotron or Whisper.
  static absl::StatusOr<std::unique_ptr<Recognizer>> Load(const std::filesystem::path& folder,
                                                          const RecognizerOptions& options = {});
  static absl::StatusOr<std::unique_ptr<Recognizer>> LoadKaldiFiles(
      const KaldiFiles& files, const RecognizerOptions& options = {});

  // Uses `main`, a Parakeet model, where it knows the language. `fallback`, a Whisper model, takes
  // other languages, translations and prompts. The result shares their weights, and may outlive
  // them.
  static absl::StatusOr<std::unique_ptr<Recognizer>> WithFallback(const Recognizer& main,
                                                                  const Recognizer& fallback);

  virtual ~Recognizer() = default;

  virtual const RecognizerInfo& info() const = 0;

  // Quick, except the first time for a long list of phrases.
  virtual absl::StatusOr<std::unique_ptr<SpeechStream>> OpenStream(
      const StreamOptions& options) = 0;
};

inline SpeechStream::Results SpeechStream::Push(AudioChunk chunk) {
  std::promise<Results> promise;
  std::future<Results> results = promise.get_future();
  PushAsync(std::move(chunk),
            [promise = std::move(promise)](Results r) mutable { promise.set_value(std::move(r)); });
  return results.get();
}

}  // namespace parley
