#include "speech/whisper/stream.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "speech/stream/chunk_queue.h"

namespace parley::speech::whisper {
namespace {

constexpr size_t kSamplesInFeed = 16000;
// A new guess needs this much new audio.
constexpr int kGuessSamples = 50 * kFrameSamples;
// Beyond those that the scheduler can have started, so that it always sees more coming.
constexpr size_t kWindowsAhead = 4;

// A window, and the job that runs for it.
struct Pending {
  explicit Pending(Clip clip) : window(std::move(clip)) {}

  Window window;
  bool closes = false;
  bool running = false;
  std::atomic<bool> cancelled = false;
  absl::StatusOr<Hearing> hearing;
  std::atomic<bool> heard = false;  // publishes `hearing`
};

// Anything that happens wakes it, and one task at a time then does what can be done.
class Driver : public std::enable_shared_from_this<Driver> {
 public:
  Driver(std::shared_ptr<Scheduler> scheduler, StreamSetup setup, media::Resampler resampler)
      : scheduler_(std::move(scheduler)),
        setup_(std::move(setup)),
        resampler_(std::move(resampler)),
        cutter_(scheduler_->model().window_frames(), setup_.pauses),
        results_(setup_.utterance, setup_.with_alternative),
        language_(setup_.instructions.language) {}

  void Push(AudioChunk chunk, SpeechStream::Callback done) {
    yields_ = chunk.yields;
    if (chunk.lattice) {
      std::move(done)(absl::InvalidArgumentError(kWhyNoLattices));
    } else if (chunks_.Offer(std::move(chunk), std::move(done))) {
      Wake();
    }
  }

  void Cancel() {
    chunks_.Cancel();
    Wake();
  }

 private:
  WorkClass urgency() const { return yields_ ? WorkClass::kFiles : setup_.work_class; }

  void Wake() {
    if (wakes_++ == 0) Post();
  }

  void Post() {
    scheduler_->executor().Post(urgency(), [self = shared_from_this()] {
      const int wakes = self->wakes_;
      if (self->Step() || self->wakes_.fetch_sub(wakes) > wakes) self->Post();
    });
  }

  // True if there is more to do at once.
  bool Step() {
    if (chunks_.cancelled()) failure_.Update(ChunkQueue::Cancelled());
    if (!chunk_) {
      chunk_ = chunks_.Next();
      fed_ = 0;
      flushed_ = false;
    }
    SpeechStream::Results answer;
    try {
      if (failure_.ok()) Collect();
      if (failure_.ok()) {
        if (!chunk_) return false;
        if (!flushed_ && fed_ < std::max<size_t>(chunk_->chunk.samples.size(), 1)) return Feed();
        if (Waits()) return false;
        answer = Answer();
      }
    } catch (const std::exception& error) {
      failure_.Update(ChunkQueue::Failure(error));
    }
    if (!failure_.ok()) {
      for (const auto& pending : std::exchange(windows_, {})) pending->cancelled = true;
      DropGuess();
      answer = failure_;
    }
    if (!chunk_) return false;
    std::move(std::exchange(chunk_, std::nullopt)->done)(std::move(answer));
    return true;
  }

  // False if too many windows are unfinished, of this stream or of all.
  bool Feed() {
    if (windows_.size() >= scheduler_->capacity() + kWindowsAhead ||
        (!windows_.empty() && scheduler_->Waiting(urgency()) >= kWindowsAhead)) {
      return false;
    }
    const AudioChunk& chunk = chunk_->chunk;
    const auto piece = std::span(chunk.samples)
                           .subspan(fed_, std::min(kSamplesInFeed, chunk.samples.size() - fed_));
    fed_ += kSamplesInFeed;
    samples_seen_ += std::ssize(piece);
    peak_ = std::max(peak_, chunk_->peak);
    flushed_ = fed_ >= chunk.samples.size() && (chunk.last || chunk.finalize);
    std::vector<float> samples;
    resampler_.Process(piece, samples);
    if (flushed_) resampler_.Flush(samples);
    for (float& sample : samples) sample /= 32768;
    for (Clip& clip : cutter_.Add(samples)) AddWindow(std::move(clip));
    if (flushed_) AddWindow(cutter_.Flush()).closes = true;
    return true;
  }

  Pending& AddWindow(Clip clip) {
    DropGuess();
    return *windows_.emplace_back(std::make_shared<Pending>(std::move(clip)));
  }

  // Files run ahead, so that their windows fill batches. Live utterances come with their chunk.
  bool Waits() const {
    const bool prompt =
        setup_.utterance != Utterance::kStream && setup_.work_class != WorkClass::kFiles;
    return !windows_.empty() && (flushed_ || prompt);
  }

  void Collect() {
    for (const auto& pending : windows_) {
      failure_.Update(Advance(pending, urgency(), setup_.instructions.beam_size));
      if (language_) continue;
      // Until the language is known, each window depends on those before it.
      if (pending->window.sure_of_language()) language_ = pending->window.language();
      if (!language_ && !pending->window.done()) break;
    }
    for (; !windows_.empty() && windows_.front()->window.done(); windows_.pop_front()) {
      const Window& window = windows_.front()->window;
      const std::optional<int> language = window.language();
      results_.Add(window, language ? scheduler_->model().tokens.languages[*language].code : "",
                   windows_.front()->closes);
    }
    if (guess_ == nullptr) return;
    if (!Advance(guess_, WorkClass::kInteractive, 1).ok()) {
      DropGuess();  // The stream can do without it.
    } else if (guess_->window.done()) {
      results_.Guess(std::exchange(guess_, nullptr)->window);
    }
  }

  // Takes what the window's job has heard, and starts the next job that it needs.
  absl::Status Advance(const std::shared_ptr<Pending>& pending, WorkClass work_class,
                       int beam_size) {
    if (pending->running) {
      if (!pending->heard.exchange(false)) return absl::OkStatus();
      pending->running = false;
      if (!pending->hearing.ok()) return pending->hearing.status();
      pending->window.Take(*pending->hearing, *scheduler_->model().tokens.tokenizer);
    }
    if (pending->window.done()) return absl::OkStatus();
    Job job{.samples = pending->window.NextSamples(),
            .instructions = setup_.instructions,
            .work_class = work_class,
            .cancelled = {pending, &pending->cancelled},
            .done = [self = shared_from_this(), pending](absl::StatusOr<Hearing> hearing) {
              pending->hearing = std::move(hearing);
              pending->heard = true;
              self->Wake();
            }};
    job.instructions.language = language_ ? language_ : pending->window.language();
    job.instructions.beam_size = beam_size;
    pending->running = true;
    scheduler_->Submit(std::move(job));
    return absl::OkStatus();
  }

  void DropGuess() {
    if (guess_ != nullptr) std::exchange(guess_, nullptr)->cancelled = true;
  }

  void GuessIfThereIsRoom() {
    const Clip& open = cutter_.open_clip();
    const int64_t guessed = std::max(guessed_to_, open.first_sample);
    const int64_t end = open.first_sample + std::ssize(open.samples);
    if (guess_ != nullptr || !windows_.empty() || end - guessed < kGuessSamples ||
        !cutter_.SpokeSince(guessed) || !scheduler_->HasRoom()) {
      return;
    }
    guessed_to_ = end;
    guess_ = std::make_shared<Pending>(open);
    Collect();
  }

  std::vector<Transcript> Answer() {
    const Partial partial = flushed_ ? Partial::kNone : chunk_->chunk.partial;
    if (partial != Partial::kNone && setup_.work_class != WorkClass::kFiles) GuessIfThereIsRoom();
    const double seconds = static_cast<double>(samples_seen_) / setup_.sample_rate;
    std::vector<Transcript> results = results_.Take(partial, seconds);
    const bool paused = cutter_.TakePause() && setup_.utterance == Utterance::kStream;
    for (Transcript& result : results) {
      if (!result.final) result.endpoint = paused;
      // Resampling may round the length up.
      for (Word& word : result.words) {
        word.start = std::min(word.start, seconds);
        word.end = std::min(word.end, seconds);
      }
      result.end = std::min(result.end, seconds);
      result.start = std::min(result.start, result.end);
      WarnOfScale(peak_, result);
    }
    return results;
  }

  const std::shared_ptr<Scheduler> scheduler_;
  std::atomic<bool> yields_ = false;
  const StreamSetup setup_;
  ChunkQueue chunks_;
  std::atomic<int> wakes_ = 0;

  // These belong to the running task.
  std::optional<ChunkQueue::Waiting> chunk_;
  size_t fed_ = 0;
  bool flushed_ = false;
  int64_t samples_seen_ = 0;
  float peak_ = 0;
  media::Resampler resampler_;
  Cutter cutter_;
  std::deque<std::shared_ptr<Pending>> windows_;
  std::shared_ptr<Pending> guess_;  // at the open clip, for partial results
  int64_t guessed_to_ = 0;
  Results results_;
  std::optional<int> language_;
  absl::Status failure_;
};

class Stream final : public SpeechStream {
 public:
  explicit Stream(std::shared_ptr<Driver> driver) : driver_(std::move(driver)) {}
  ~Stream() override { driver_->Cancel(); }

  void PushAsync(AudioChunk chunk, Callback done) override {
    // A copy, because the callback may destroy this stream.
    const std::shared_ptr<Driver> driver = driver_;
    driver->Push(std::move(chunk), std::move(done));
  }

  void Cancel() override { std::shared_ptr(driver_)->Cancel(); }

 private:
  const std::shared_ptr<Driver> driver_;
};

}  // namespace

std::unique_ptr<SpeechStream> MakeStream(std::shared_ptr<Scheduler> scheduler, StreamSetup setup,
                                         media::Resampler resampler) {
  return std::make_unique<Stream>(
      std::make_shared<Driver>(std::move(scheduler), std::move(setup), std::move(resampler)));
}

}  // namespace parley::speech::whisper
