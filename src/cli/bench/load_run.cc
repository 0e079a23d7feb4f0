#include "cli/bench/load_run.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numbers>
#include <utility>

#include "absl/strings/str_cat.h"
#include "cli/common/seconds.h"
#include "parley/client/request.h"

namespace parley::cli {
namespace {

// One playback of a recording. Its chunks' request ids follow one another from `first_id`.
struct Utterance {
  size_t recording = 0;
  uint64_t sequence_id = 0;
  uint64_t first_id = 0;
  Clock::Time start;
  size_t sent_samples = 0;
  size_t answered_samples = 0;
  bool closed = false;  // its last chunk is sent
  bool failed = false;
};

// One stream, which plays recordings one after another.
struct Speaker {
  std::unique_ptr<LoadStream> stream;
  size_t next_recording = 0;
  uint64_t next_id = 1;
  // By first_id. The newest is being spoken, and the others await their final results.
  std::map<uint64_t, Utterance> utterances;
  bool stopped = false;
};

class LoadRun : public std::enable_shared_from_this<LoadRun> {
 public:
  LoadRun(Clock& clock, std::vector<Samples> recordings, const LoadOptions& options,
          std::function<void(LoadResult)> done)
      : clock_(clock),
        recordings_(std::move(recordings)),
        options_(options),
        done_(std::move(done)),
        speakers_(options.streams),
        active_speakers_(options.streams) {}

  absl::Status Start(const StreamStarter& start_stream) {
    const std::scoped_lock lock(mutex_);
    for (size_t i = 0; i < speakers_.size(); ++i) {
      Speaker& speaker = speakers_[i];
      auto stream = start_stream(
          i, {.on_response =
                  Guarded([this, &speaker](LoadResponse in) { Receive(speaker, std::move(in)); }),
              .on_end = Guarded([this, &speaker](const absl::Status& status) {
                OnStreamLost(speaker, status);
              })});
      if (!stream.ok()) {
        done_ = nullptr;
        speakers_.clear();
        return stream.status();
      }
      speaker.stream = *std::move(stream);
      // Steps of the golden ratio spread any number of streams evenly over the recordings.
      speaker.next_recording = std::fmod(i * std::numbers::phi, 1.0) * recordings_.size();
    }
    const Clock::Time origin = clock_.Now();
    window_start_ = origin + options_.warmup;
    window_end_ = window_start_ + options_.duration;
    // Starts are spread over whole chunks, and within a chunk, so that no two streams send at once.
    const Clock::Duration chunk = TimeOf(options_.chunk_samples);
    const int64_t ramp_chunks = std::max<int64_t>(options_.warmup / 2 / chunk, 1);
    for (int i = 0; i < options_.streams; ++i) {
      const Clock::Time start = origin + chunk * (i % ramp_chunks) + chunk * i / options_.streams;
      Begin(speakers_[i], options_.real_time ? start : origin);
    }
    const Clock::Duration grace =
        options_.real_time ? chunk + options_.timeout : Clock::Duration::zero();
    deadline_ = clock_.RunAt(window_end_ + grace, Guarded([this] { Finish(); }));
    return absl::OkStatus();
  }

 private:
  // Every event runs under the lock, and none after the end.
  template <typename Event>
  struct GuardedEvent {
    template <typename... Arguments>
    void operator()(Arguments&&... arguments) const {
      const std::scoped_lock lock(run->mutex_);
      if (run->done_) event(std::forward<Arguments>(arguments)...);
    }
    std::shared_ptr<LoadRun> run;
    Event event;
  };

  template <typename Event>
  GuardedEvent<Event> Guarded(Event event) {
    return {shared_from_this(), std::move(event)};
  }

  Clock::Duration TimeOf(size_t samples) const {
    return Clock::Duration(std::chrono::seconds(samples)) / options_.sample_rate;
  }

  Clock::Time Due(const Utterance& utterance, size_t samples) const {
    return options_.real_time ? utterance.start + TimeOf(samples) : utterance.start;
  }

  size_t LengthOf(const Utterance& utterance) const {
    return recordings_[utterance.recording]->size();
  }

  size_t EndOfNextChunk(const Utterance& utterance) const {
    return std::min(utterance.sent_samples + options_.chunk_samples, LengthOf(utterance));
  }

  bool InWindow(Clock::Time time) const { return time >= window_start_ && time < window_end_; }

  void Begin(Speaker& speaker, Clock::Time start) {
    Utterance& utterance = speaker.utterances[speaker.next_id];
    utterance = {.recording = speaker.next_recording++ % recordings_.size(),
                 .sequence_id = client::NewSequenceId(),
                 .first_id = speaker.next_id,
                 .start = start};
    if (options_.real_time) return SpeakLater(speaker, utterance);
    while (!utterance.closed) Send(speaker, utterance, /*cut=*/false);
  }

  void SpeakLater(Speaker& speaker, const Utterance& utterance) {
    const Clock::Time due = Due(utterance, EndOfNextChunk(utterance));
    clock_.RunAt(due, Guarded([this, &speaker, due] { Speak(speaker, due); }));
  }

  void Speak(Speaker& speaker, Clock::Time due) {
    if (speaker.stopped) return;
    const Clock::Time now = clock_.Now();
    const Utterance& oldest = speaker.utterances.begin()->second;
    if (oldest.closed && now - Due(oldest, oldest.sent_samples) > options_.timeout) return Finish();
    if (InWindow(due)) result_.send_lag.Add(now - due);
    Utterance& utterance = speaker.utterances.rbegin()->second;
    // After the window a sequence is ended where it stands, which frees its slot on any server.
    Send(speaker, utterance, /*cut=*/due >= window_end_);
    if (!utterance.closed) {
      SpeakLater(speaker, utterance);
    } else if (due < window_end_) {
      Begin(speaker, due);
    }
  }

  void Send(Speaker& speaker, Utterance& utterance, bool cut) {
    const Samples& audio = recordings_[utterance.recording];
    const size_t from = std::exchange(utterance.sent_samples, EndOfNextChunk(utterance));
    utterance.closed = cut || utterance.sent_samples == audio->size();
    const auto id = speaker.next_id++;
    // A caller who is refused does not talk on.
    if (utterance.failed && !utterance.closed) return;
    speaker.stream->Send(
        {.id = id,
         .sequence_id = utterance.sequence_id,
         .start = from == 0,
         .end = utterance.closed,
         .wants_text = options_.partials || utterance.closed,
         .sample_rate = options_.sample_rate,
         .samples = client::Buffer::Share(audio, audio->data() + from,
                                          (utterance.sent_samples - from) * sizeof(float))});
  }

  void Receive(Speaker& speaker, LoadResponse response) {
    if (response.id == 0 && !response.status.ok()) return OnStreamLost(speaker, response.status);
    auto found = speaker.utterances.upper_bound(response.id);
    if (found == speaker.utterances.begin()) return;
    Utterance& utterance = (--found)->second;
    const size_t from = (response.id - utterance.first_id) * options_.chunk_samples;
    if (from >= utterance.sent_samples) return;  // a trailing flag of a finished utterance
    const size_t to = std::min(from + options_.chunk_samples, utterance.sent_samples);
    const bool last = utterance.closed && to == utterance.sent_samples;
    const bool has_text = response.text.has_value();
    if (!has_text && !response.final && response.status.ok()) return;
    if (last && !has_text) response.status.Update(absl::DataLossError("a last chunk got no TEXT"));

    if (!response.status.ok() && !std::exchange(utterance.failed, true)) {
      CountError(response.status.message());
      if (from == 0 && absl::IsUnavailable(response.status)) {
        result_.refusal.Add(clock_.Now() - Due(utterance, to));
      }
    }
    if (!utterance.failed) Measure(utterance, to, last, has_text);
    if (!last) return;
    const bool failed = utterance.failed;
    if (!failed && to == LengthOf(utterance)) {
      result_.texts.emplace(utterance.recording, *std::move(response.text));
    }
    speaker.utterances.erase(found);
    if (!options_.real_time && !failed) Begin(speaker, clock_.Now());
    if (speaker.utterances.empty()) Stop(speaker);
  }

  void Measure(Utterance& utterance, size_t samples, bool last, bool has_text) {
    const Clock::Time now = clock_.Now();
    if (samples > utterance.answered_samples) {
      const size_t new_samples = samples - std::exchange(utterance.answered_samples, samples);
      if (InWindow(now)) result_.audio_seconds += ToSeconds(TimeOf(new_samples));
    }
    const Clock::Time due = Due(utterance, samples);
    if (has_text && InWindow(options_.real_time ? due : now)) {
      (last ? result_.final : result_.partial).Add(now - due);
    }
  }

  void CountError(std::string_view message) {
    if (result_.errors++ == 0) result_.first_error = message;
  }

  void OnStreamLost(Speaker& speaker, const absl::Status& status) {
    if (speaker.stopped) return;
    CountError(status.message());
    speaker.utterances.clear();
    Stop(speaker);
  }

  void Stop(Speaker& speaker) {
    speaker.stopped = true;
    if (--active_speakers_ == 0) Finish();
  }

  void Finish() {
    const Clock::Time now = clock_.Now();
    for (Speaker& speaker : speakers_) {
      for (const auto& [id, utterance] : speaker.utterances) {
        if (!options_.real_time || !utterance.closed || utterance.failed) continue;
        const Clock::Time due = Due(utterance, utterance.sent_samples);
        if (InWindow(due)) result_.final.Add(now - due);
        CountError(absl::StrCat("final results took longer than --timeout-secs, ",
                                ToSeconds(options_.timeout), " s"));
      }
      speaker.stream = nullptr;
    }
    clock_.Cancel(deadline_);
    result_.streams = options_.streams;
    result_.seconds = ToSeconds(std::clamp(now, window_start_, window_end_) - window_start_);
    std::exchange(done_, nullptr)(std::move(result_));
  }

  Clock& clock_;
  const std::vector<Samples> recordings_;
  const LoadOptions options_;
  std::mutex mutex_;  // guards the rest
  std::function<void(LoadResult)> done_;
  std::vector<Speaker> speakers_;
  int active_speakers_;
  Clock::Time window_start_;
  Clock::Time window_end_;
  Clock::Timer deadline_;
  LoadResult result_;
};

}  // namespace

absl::Status StartLoad(Clock& clock, const StreamStarter& start_stream,
                       std::vector<Samples> recordings, const LoadOptions& options,
                       std::function<void(LoadResult)> done) {
  return std::make_shared<LoadRun>(clock, std::move(recordings), options, std::move(done))
      ->Start(start_stream);
}

}  // namespace parley::cli
