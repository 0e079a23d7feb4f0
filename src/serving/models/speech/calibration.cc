#include "serving/models/speech/calibration.h"

#include <algorithm>
#include <future>
#include <memory>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/memory_budget.h"
#include "base/status_macros.h"
#include "base/work_meter.h"
#include "media/audio_reader.h"

asm(".pushsection .rodata\n"
    "parley_sample_begin: .incbin \"" PARLEY_SAMPLE
    "\"\n"
    "parley_sample_end:\n"
    ".popsection");

extern "C" {
// NOLINTNEXTLINE(readability-identifier-naming, *-avoid-c-arrays): the labels above
[[gnu::visibility("hidden")]] extern const char parley_sample_begin[], parley_sample_end[];
}

namespace parley::serving {
namespace {

// How the sample is heard. The noise is a standard deviation; the sample's own is 3,700.
struct Channel {
  int rate = 0;
  float noise = 0;
};
constexpr Channel kMicrophone{16000, 200};
constexpr Channel kTelephone{8000, 480};

constexpr int kChunksPerSecond = 5;
constexpr int kWarmUpSeconds = 1;
constexpr int kUtteranceSeconds = 4;
// For what a burst adds: its connections, and words whose graph states are not yet cached.
constexpr double kMargin = 1.15;

absl::StatusOr<std::vector<float>> SampleOn(const Channel& channel) {
  PARLEY_ASSIGN_OR_RETURN(
      auto reader,
      media::AudioReader::OpenBytes(std::string(parley_sample_begin, parley_sample_end), "sample"));
  PARLEY_ASSIGN_OR_RETURN(const std::vector<float> clean, reader.ReadMixed(8 * kMicrophone.rate));
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): the same at each load
  std::normal_distribution<float> noise(0, channel.noise);
  std::vector<float> heard;
  const int step = kMicrophone.rate / channel.rate;
  for (auto at = clean.begin(); clean.end() - at >= step; at += step) {
    heard.push_back(std::accumulate(at, at + step, 0.F) / step + noise(random));
  }
  return heard;
}

// Enough streams to fill the batches that a busy server runs.
int StreamsFor(const RecognizerInfo& info, const DeviceId& device, int workers) {
  const int most = info.streaming ? 256 : 16;
  const int wanted =
      device.kind == DeviceId::Kind::kCuda ? most : workers * (info.streaming ? 8 : 1);
  const size_t fitting = MemoryBudget::Shared().Room() / (2 * info.stream_bytes);
  return std::clamp<size_t>(fitting, 1, std::min(wanted, most));
}

// Each stream says one utterance.
absl::Status Play(Recognizer& recognizer, std::span<const float> sample, int rate, int streams,
                  int seconds) {
  const bool streaming = recognizer.info().streaming;
  const size_t length = size_t{1} * seconds * rate;
  const size_t chunk = rate / kChunksPerSecond;
  // Streams that said the same would share the states of a graph.
  const size_t offset = streaming ? (sample.size() - length) / streams : 0;
  std::vector<std::unique_ptr<SpeechStream>> open(streams);
  for (auto& stream : open) {
    PARLEY_ASSIGN_OR_RETURN(stream, recognizer.OpenStream({.sample_rate = rate}));
  }
  std::vector<std::future<absl::Status>> answers;
  for (size_t at = 0; at < length; at += chunk) {
    for (int i = 0; i < streams; ++i) {
      const std::span<const float> samples = sample.subspan(i * offset + at, chunk);
      std::promise<absl::Status> answer;
      answers.push_back(answer.get_future());
      open[i]->PushAsync(
          {.samples = {samples.begin(), samples.end()},
           .last = at + chunk == length,
           .partial = streaming ? Partial::kText : Partial::kNone},
          [answer = std::move(answer)](const SpeechStream::Results& results) mutable {
            answer.set_value(results.status());
          });
    }
  }
  for (auto& answer : answers) PARLEY_RETURN_IF_ERROR(answer.get());
  return absl::OkStatus();
}

// The seconds of work for each second of audio.
absl::StatusOr<double> Measure(Recognizer& recognizer, const Channel& channel, int streams,
                               int seconds) {
  PARLEY_ASSIGN_OR_RETURN(const std::vector<float> sample, SampleOn(channel));
  std::promise<double> promise;
  std::future<double> work = promise.get_future();
  // The last task is charged after its answer, and only then lets go of the meter.
  const auto report =
      [promise = std::make_shared<std::promise<double>>(std::move(promise))](WorkMeter* meter) {
        promise->set_value(std::unique_ptr<WorkMeter>(meter)->Take());
      };
  {
    const WorkMeter::Scope scope({new WorkMeter, report});
    PARLEY_RETURN_IF_ERROR(Play(recognizer, sample, channel.rate, streams, seconds));
  }
  return work.get() / (streams * seconds);
}

}  // namespace

absl::StatusOr<std::function<std::shared_ptr<StreamCost>(const StreamOptions&)>> Calibrate(
    Recognizer& recognizer, const DeviceId& device, const Headroom& headroom) {
  const int workers = headroom.options().workers;
  const int streams = StreamsFor(recognizer.info(), device, workers);
  const auto cost_on = [&](const Channel& channel) -> absl::StatusOr<std::shared_ptr<StreamCost>> {
    PARLEY_ASSIGN_OR_RETURN(const double seconds,
                            Measure(recognizer, channel, streams, kUtteranceSeconds));
    return std::make_shared<StreamCost>(kMargin * seconds, workers, headroom.clock());
  };
  PARLEY_RETURN_IF_ERROR(Measure(recognizer, kMicrophone, streams, kWarmUpSeconds).status());
  PARLEY_ASSIGN_OR_RETURN(const auto wide, cost_on(kMicrophone));
  // A search through a graph takes far longer on telephone speech.
  auto narrow = wide;
  if (recognizer.info().streaming) {
    PARLEY_ASSIGN_OR_RETURN(narrow, cost_on(kTelephone));
  }
  return [wide, narrow](const StreamOptions& stream) {
    return stream.sample_rate <= kTelephone.rate ? narrow : wide;
  };
}

}  // namespace parley::serving
