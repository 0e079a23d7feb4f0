#include "speech/kaldi/kaldi_recognizer.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/worker_pool.h"
#include "devices/devices.h"
#include "speech/kaldi/batch_scheduler.h"
#include "speech/kaldi/phrase_cache.h"

namespace parley::speech {
namespace {

constexpr float kKeywordBoost = 4;

class KaldiStream final : public SpeechStream {
 public:
  KaldiStream(std::shared_ptr<BatchScheduler> scheduler, std::shared_ptr<Channel> channel)
      : scheduler_(std::move(scheduler)), channel_(std::move(channel)) {}
  ~KaldiStream() override { channel_->Cancel(); }

  void PushAsync(AudioChunk chunk, Callback done) override {
    // Copies, because the callback of a refusal may destroy this stream.
    const std::shared_ptr<BatchScheduler> scheduler = scheduler_;
    const std::shared_ptr<Channel> channel = channel_;
    if (channel->Offer(std::move(chunk), std::move(done))) scheduler->Drive(channel);
  }

  void Cancel() override { channel_->Cancel(); }

 private:
  std::shared_ptr<BatchScheduler> scheduler_;
  std::shared_ptr<Channel> channel_;
};

class KaldiRecognizer final : public Recognizer {
 public:
  explicit KaldiRecognizer(std::shared_ptr<BatchScheduler> scheduler)
      : scheduler_(std::move(scheduler)), model_(scheduler_->model()), phrases_(model_.graph) {}

  const RecognizerInfo& info() const override { return model_.info; }

  absl::StatusOr<std::unique_ptr<SpeechStream>> OpenStream(const StreamOptions& options) override {
    PARLEY_ASSIGN_OR_RETURN(StreamSetup setup, Compile(options));
    PARLEY_ASSIGN_OR_RETURN(media::Resampler resampler,
                            media::Resampler::Create(setup.sample_rate, info().sample_rate));
    auto pipeline =
        std::make_unique<StreamPipeline>(model_, std::move(setup), std::move(resampler));
    return std::make_unique<KaldiStream>(
        scheduler_, std::make_shared<Channel>(std::move(pipeline), options.work_class));
  }

 private:
  absl::StatusOr<StreamSetup> Compile(const StreamOptions& options) {
    PARLEY_RETURN_IF_ERROR(CheckRanges(options));
    if (options.translate) {
      return absl::InvalidArgumentError("a Kaldi model cannot translate; use a Whisper model");
    }
    StreamSetup setup{options.sample_rate == 0 ? info().sample_rate : options.sample_rate,
                      options.segments, options.alternatives, model_.spec.endpoints};
    setup.has_whisper_options = !options.prompt.empty() || options.beam_size != 1;
    if (const std::optional<int> silence = options.endpoint_silence_ms) {
      setup.endpoints = setup.endpoints.WithSilence(static_cast<float>(*silence) / 1000);
    }
    if (!options.phrases.empty()) {
      PARLEY_ASSIGN_OR_RETURN(setup.phrases, phrases_.Restrict(options.phrases));
    }
    std::map<std::string, float> boost = options.boost;
    for (const std::string& keyword : options.keywords) {
      if (phrases_.Knows(keyword)) boost.emplace(keyword, kKeywordBoost);
    }
    if (!boost.empty()) {
      PARLEY_ASSIGN_OR_RETURN(setup.booster, phrases_.Boost(boost));
    }
    return setup;
  }

  std::shared_ptr<BatchScheduler> scheduler_;
  const SpeechModel& model_;
  PhraseCache phrases_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Recognizer>> LoadKaldi(absl::StatusOr<ModelSpec> spec,
                                                      const RecognizerOptions& options) {
  if (!spec.ok()) return spec.status();
  try {
    PARLEY_ASSIGN_OR_RETURN(auto model, SpeechModel::Load(*spec, options));
    return MakeKaldiRecognizer(std::move(model), WorkerPool::Shared(), options.on_batch);
  } catch (const std::bad_alloc& error) {
    return StatusFromException(error,
                               "out of memory while loading " + spec->acoustic_model.string());
  } catch (const std::exception& error) {
    return absl::InternalError(absl::StrCat("cannot load the model that has ",
                                            spec->acoustic_model.string(), ": ", error.what()));
  }
}

std::unique_ptr<Recognizer> MakeKaldiRecognizer(std::shared_ptr<const SpeechModel> model,
                                                Executor& executor,
                                                std::function<void(const BatchReport&)> on_batch) {
  return std::make_unique<KaldiRecognizer>(
      std::make_shared<BatchScheduler>(std::move(model), executor, std::move(on_batch)));
}

}  // namespace parley::speech
