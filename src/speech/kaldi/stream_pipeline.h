#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "parley/recognizer.h"
#include "speech/kaldi/acoustic_stream.h"
#include "speech/kaldi/search/decoder.h"
#include "speech/kaldi/speech_model.h"
#include "speech/kaldi/transcript_builder.h"

namespace parley::speech {

// A stream's options, checked and compiled.
struct StreamSetup {
  int sample_rate = 0;
  bool segments = false;
  int alternatives = 0;
  EndpointRules endpoints;
  std::shared_ptr<const Graph> phrases;  // null for the model's own graph
  std::shared_ptr<const Booster> booster;
  bool has_whisper_options = false;
};

// All the state of one stream, and the order of its work. It knows nothing of threads or queues,
// and borrows the model.
class StreamPipeline {
 public:
  enum class Need : uint8_t { kStep, kLattice, kNothing };

  StreamPipeline(const SpeechModel& model, StreamSetup setup, media::Resampler resampler);

  // `peak` is the largest magnitude among the chunk's samples.
  void Begin(AudioChunk chunk, float peak);
  // What the chunk needs next: a step of a batch, FinishLattice, or only TakeResults.
  Need Next();
  absl::Status FinishLattice();
  std::vector<Transcript> TakeResults();

  // The parts of a step.
  AcousticStream& acoustics() { return acoustics_; }
  void WeighFrames(std::vector<float>& weights);
  // Phrases and boosts are for the CPU's search alone.
  bool searches_on_device() const {
    return model_.device_search != nullptr && !setup_.phrases && !setup_.booster;
  }
  // Between these two, the decoder takes the step's StepOutputs() frames.
  Decoder& BeginSearch(SearchScratch& scratch);
  void EndSearch(bool alive);

 private:
  enum class Closing : uint8_t { kNo, kPiece, kEndpoint, kFlush };

  Closing CheckEndpoint();
  FrameClock Clock() const;
  double AudioSeconds() const { return static_cast<double>(samples_seen_) / setup_.sample_rate; }
  void Report(Transcript transcript, double end);

  const SpeechModel& model_;
  StreamSetup setup_;
  AcousticStream acoustics_;
  TranscriptBuilder builder_;

  AudioChunk chunk_;
  size_t chunk_position_ = 0;
  bool chunk_flushed_ = false;
  bool chunk_had_endpoint_ = false;
  std::vector<Transcript> results_;

  int64_t samples_seen_ = 0;
  float peak_ = 0;
  double run_origin_ = 0;
  int64_t run_frames_ = 0;   // searched in this run
  int64_t piece_start_ = 0;  // the frame of this run at which decoder_ began
  int segment_ = 0;
  double segment_start_ = 0;
  std::optional<Decoder> decoder_;
  std::vector<Link> best_path_;
  bool at_endpoint_ = false;
  Closing closing_ = Closing::kNo;
};

}  // namespace parley::speech
