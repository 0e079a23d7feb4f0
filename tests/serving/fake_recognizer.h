// An engine that keeps the contract of parley/recognizer.h, and hears each sample as one word: the
// samples 1, 2 give "1 2". A word lasts 0.1 s. With segments, a negative sample is an endpoint.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/executor.h"
#include "parley/recognizer.h"

namespace parley::test {

// A sample that revises the result: it takes back the word before it.
inline constexpr float kTakeBack = 30000;
// Samples that stand for what a voice detector hears, for half a second of silence, and for a hum.
inline constexpr float kSpeechBegins = 30001;
inline constexpr float kSpeechPauses = 30002;
inline constexpr float kSilence = 30003;
inline constexpr float kHum = 30004;

// What the engine has been asked.
struct EngineLog {
  std::vector<StreamOptions> streams;
  std::vector<AudioChunk> chunks;
  int live_streams = 0;
  int most_chunks_in_flight = 0;  // of one stream
};

class FakeStream final : public SpeechStream {
 public:
  FakeStream(Executor& executor, EngineLog& log, StreamOptions options)
      : executor_(executor), log_(log), options_(std::move(options)) {
    ++log_.live_streams;
  }
  ~FakeStream() override {
    state_->cancelled = true;
    --log_.live_streams;
  }

  void PushAsync(AudioChunk chunk, Callback done) override {
    if (!std::ranges::all_of(chunk.samples, [](float sample) { return std::isfinite(sample); })) {
      std::move(done)(absl::InvalidArgumentError("a sample is not finite"));
      return;
    }
    log_.chunks.push_back(chunk);
    log_.most_chunks_in_flight = std::max(log_.most_chunks_in_flight, ++state_->in_flight);
    executor_.Post(options_.work_class,
                   [state = state_, segments = options_.segments, chunk = std::move(chunk),
                    done = std::move(done)]() mutable {
                     --state->in_flight;
                     std::move(done)(state->Hear(chunk, segments));
                   });
  }

  void Cancel() override { state_->cancelled = true; }

 private:
  struct State {
    Results Hear(const AudioChunk& chunk, bool segments) {
      if (cancelled) return absl::CancelledError("cancelled");
      std::vector<Transcript> results;
      for (const float sample : chunk.samples) {
        const double start = 0.1 * heard++;
        open.end = start + 0.1;
        if (segments && sample < 0) {
          open.endpoint = true;
          results.push_back(Close(chunk));
          continue;
        }
        if (sample == kTakeBack) {
          if (open.words.empty()) continue;
          open.text.resize(open.words.size() == 1 ? 0 : open.text.rfind(' '));
          open.words.pop_back();
          continue;
        }
        if (sample == kSpeechBegins || sample == kSpeechPauses) {
          open.activity = sample == kSpeechBegins ? Activity::kSpeech : Activity::kPause;
          open.silence = 0;
        } else if (sample == kSilence) {
          open.silence += 0.5;
        } else {
          const std::string word = sample == kHum ? "Mm-hm." : absl::StrCat(sample);
          open.words.push_back({.text = word, .start = start, .end = open.end});
          absl::StrAppend(&open.text, open.text.empty() ? "" : " ", word);
        }
      }
      if (chunk.last || chunk.finalize) {
        results.push_back(Close(chunk));
      } else if (chunk.partial != Partial::kNone) {
        results.push_back(open);
      }
      return results;
    }

    Transcript Close(const AudioChunk& chunk) {
      open.final = true;
      if (chunk.lattice) open.lattice = absl::StrCat("<", open.text, ">");
      return std::exchange(open, {.segment = open.segment + 1, .start = open.end, .end = open.end});
    }

    Transcript open;
    int heard = 0;
    int in_flight = 0;
    bool cancelled = false;
  };

  Executor& executor_;
  EngineLog& log_;
  StreamOptions options_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

class FakeRecognizer final : public Recognizer {
 public:
  FakeRecognizer(Executor& executor, EngineLog& log) : executor_(executor), log_(log) {}

  const RecognizerInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<SpeechStream>> OpenStream(const StreamOptions& options) override {
    log_.streams.push_back(options);
    return std::make_unique<FakeStream>(executor_, log_, options);
  }

 private:
  Executor& executor_;
  EngineLog& log_;
  RecognizerInfo info_{.sample_rate = 16000};
};

}  // namespace parley::test
