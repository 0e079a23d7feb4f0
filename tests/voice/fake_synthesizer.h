// A voice that keeps the contract of parley/synthesizer.h. It speaks a word at a time, and each
// byte as 50 ms of samples that have its value.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "base/errors.h"
#include "base/executor.h"
#include "serving/model.h"

namespace parley::test {

inline constexpr int kFakeVoiceRate = 1000;
inline constexpr int kSamplesPerByte = 50;

class FakeVoice final : public serving::Model, public Synthesizer {
 public:
  explicit FakeVoice(Executor& executor) : Model({.name = "say"}), executor_(executor) {}

  serving::Capabilities capabilities() const override {
    return {.takes = serving::RequestKind::kSynthesis, .synthesizer = self_};
  }
  std::shared_ptr<serving::Sequence> NewSequence() override { return nullptr; }

  const SynthesizerInfo& info() const override { return info_; }
  absl::StatusOr<std::unique_ptr<SynthesisStream>> OpenStream(
      const SynthesisOptions& options) override {
    if (!options.speaker.empty()) return Invalid("no such speaker");
    return std::make_unique<Stream>(*this);
  }

  std::string synthesized;  // by all streams
  bool fails = false;

 private:
  class Stream final : public SynthesisStream {
   public:
    explicit Stream(FakeVoice& voice) : voice_(voice) {}
    ~Stream() override { Stream::Cancel(); }

    absl::Status Push(std::string_view text, bool last) override {
      text_ += text;
      last_ = last;
      Serve();
      return absl::OkStatus();
    }
    void ReadAsync(Callback done) override {
      done_ = std::move(done);
      Serve();
    }
    void Cancel() override {
      if (done_) Reply(CallCancelled());
    }

   private:
    void Serve() {
      const size_t end = std::min(text_.find(' ', spoken_ + 1), text_.size());
      if (!done_ || (end == text_.size() && !last_)) return;
      if (voice_.fails) return Reply(absl::InternalError("the voice broke"));
      Sound sound{.spoken_bytes = end, .last = end == text_.size()};
      for (; spoken_ < end; ++spoken_) {
        sound.samples.insert(sound.samples.end(), kSamplesPerByte, text_[spoken_]);
        voice_.synthesized += text_[spoken_];
      }
      Reply(std::move(sound));
    }
    void Reply(absl::StatusOr<Sound> sound) {
      voice_.executor_.Post(WorkClass::kInteractive,
                            [done = std::exchange(done_, nullptr),
                             sound = std::move(sound)]() mutable { std::move(done)(sound); });
    }

    FakeVoice& voice_;
    std::string text_;
    size_t spoken_ = 0;
    bool last_ = false;
    Callback done_;
  };

  Executor& executor_;
  Synthesizer* const self_ = this;
  const SynthesizerInfo info_{.sample_rate = kFakeVoiceRate};
};

}  // namespace parley::test
