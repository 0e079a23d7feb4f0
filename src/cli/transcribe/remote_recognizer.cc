#include "cli/transcribe/remote_recognizer.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <mutex>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace parley::cli {
namespace {

using nlohmann::json;

client::Parameters ParametersOf(const StreamOptions& options) {
  const auto dump = [](const json& value) {
    return value.dump(-1, ' ', false, json::error_handler_t::replace);
  };
  client::Parameters parameters;
  if (options.sample_rate != 0) parameters["sample_rate"] = options.sample_rate;
  if (options.segments) parameters["segments"] = true;
  if (options.endpoint_silence_ms) parameters["endpoint_silence_ms"] = *options.endpoint_silence_ms;
  if (options.alternatives != 0) parameters["alternatives"] = options.alternatives;
  if (!options.phrases.empty()) parameters["phrases"] = dump(options.phrases);
  if (!options.boost.empty()) parameters["boost"] = dump(options.boost);
  if (options.work_class == WorkClass::kFiles) parameters["live"] = false;
  if (!options.language.empty()) parameters["language"] = options.language;
  if (options.translate) parameters["task"] = "translate";
  if (!options.prompt.empty()) parameters["prompt"] = options.prompt;
  if (options.beam_size != 0) parameters["beam_size"] = options.beam_size;
  return parameters;
}

std::vector<Word> WordsOf(const json& owner) {
  std::vector<Word> words;
  for (const json& word : owner.at("words")) {
    words.push_back({.text = word.at("word"),
                     .start = word.at("start"),
                     .end = word.at("end"),
                     .confidence = word.at("confidence"),
                     .settled = word.at("settled"),
                     .attached = word.value("attached", false)});
  }
  return words;
}

absl::StatusOr<Transcript> ParseResult(const std::string& text) try {
  const json result = json::parse(text);
  Transcript transcript = {.final = result.at("final"),
                           .endpoint = result.at("endpoint"),
                           .segment = result.at("segment"),
                           .start = result.at("start"),
                           .end = result.at("end"),
                           .text = result.at("text"),
                           .words = WordsOf(result),
                           .warnings = result.at("warnings"),
                           .language = result.value("language", "")};
  for (const json& alternative : result.at("alternatives")) {
    const json& score = alternative.at("score");
    transcript.alternatives.push_back({.text = alternative.at("text"),
                                       .words = WordsOf(alternative),
                                       .score = score.is_null() ? -HUGE_VAL : score.get<double>()});
  }
  return transcript;
} catch (const json::exception& error) {
  return absl::DataLossError(absl::StrCat("the server's RESULT is malformed: ", error.what()));
}

// The chunks of a stream that await their results. The call's handlers share it with the stream.
struct PendingChunks {
  struct Chunk {
    size_t samples = 0;
    bool wants_partial = false;
    SpeechStream::Callback done;
    std::vector<Transcript> results;
  };

  absl::Status Receive(client::SpeechResult result) {
    PARLEY_RETURN_IF_ERROR(FromClient(result.status));
    std::unique_lock lock(mutex);
    if (chunks.empty()) return absl::OkStatus();
    if (result.chunk != answered_chunks) {
      return absl::DataLossError("the server's responses are out of order");
    }
    Chunk& chunk = chunks.front();
    if (result.json) {
      PARLEY_ASSIGN_OR_RETURN(Transcript transcript, ParseResult(*result.json));
      transcript.lattice = std::move(result.lattice).value_or("");
      if (transcript.final || (result.covers_chunk && chunk.wants_partial)) {
        chunk.results.push_back(std::move(transcript));
      }
    }
    if (!result.chunk_done) return absl::OkStatus();
    ++answered_chunks;
    Chunk answered = std::move(chunk);
    chunks.pop_front();
    samples -= answered.samples;
    lock.unlock();
    std::move(answered.done)(std::move(answered.results));
    return absl::OkStatus();
  }

  void Fail(const absl::Status& status) {
    std::unique_lock lock(mutex);
    failure.Update(status);
    const absl::Status first_failure = failure;
    std::deque<Chunk> failed = std::exchange(chunks, {});
    lock.unlock();
    for (Chunk& chunk : failed) std::move(chunk.done)(first_failure);
  }

  std::mutex mutex;  // guards the rest
  std::deque<Chunk> chunks;
  uint64_t answered_chunks = 0;
  size_t samples = 0;
  absl::Status failure;
};

class RemoteStream final : public SpeechStream {
 public:
  explicit RemoteStream(std::shared_ptr<const SpeechServer> server) : server_(std::move(server)) {}

  ~RemoteStream() override {
    RemoteStream::Cancel();
    stream_.Detach();
  }

  absl::Status Open(const StreamOptions& options) {
    auto opened = client::SpeechStream::Open(
        server_->client, server_->model,
        {.parameters = ParametersOf(options),
         .on_result =
             [pending = pending_](client::SpeechResult result) {
               const absl::Status status = pending->Receive(std::move(result));
               if (!status.ok()) pending->Fail(status);
             },
         .on_end = [pending = pending_, address = server_->client.address()](
                       const client::Status& end) { pending->Fail(StreamLost(address, end)); },
         // Above the limits of Check, which come first.
         .max_unanswered_samples = 2 * kMaxWaitingSamples,
         .max_unanswered_chunks = 2 * kMaxWaitingChunks});
    if (!opened.ok()) return FromClient(opened.status());
    stream_ = *std::move(opened);
    return absl::OkStatus();
  }

  void PushAsync(AudioChunk chunk, Callback done) override {
    std::unique_lock lock(pending_->mutex);
    const size_t samples = chunk.samples.size();
    if (absl::Status status = Send(chunk); !status.ok()) {
      lock.unlock();
      return std::move(done)(std::move(status));
    }
    ended_ = chunk.last;
    pending_->samples += samples;
    pending_->chunks.push_back({.samples = samples,
                                .wants_partial = chunk.partial != Partial::kNone,
                                .done = std::move(done)});
  }

  void Cancel() override {
    std::unique_lock lock(pending_->mutex);
    pending_->failure.Update(absl::CancelledError("the stream was cancelled"));
    lock.unlock();
    stream_.Cancel();
  }

 private:
  absl::Status Check(const AudioChunk& chunk) const {
    PARLEY_RETURN_IF_ERROR(pending_->failure);
    if (ended_) return absl::FailedPreconditionError("the stream has had its last chunk");
    if (pending_->chunks.size() >= kMaxWaitingChunks ||
        pending_->samples + chunk.samples.size() > kMaxWaitingSamples) {
      return absl::ResourceExhaustedError("too much audio is waiting; wait for earlier results");
    }
    if (!std::ranges::all_of(chunk.samples, [](float sample) { return std::isfinite(sample); })) {
      return absl::InvalidArgumentError("the audio has samples that are NaN or infinite");
    }
    return absl::OkStatus();
  }

  // Moves the samples out of `chunk`.
  absl::Status Send(AudioChunk& chunk) {
    PARLEY_RETURN_IF_ERROR(Check(chunk));
    client::SpeechChunk sent = {.samples = client::Buffer::Own(std::move(chunk.samples)),
                                .last = chunk.last,
                                .outputs = {"RESULT"}};
    if (chunk.lattice) sent.outputs.emplace_back("RAW_LATTICE");
    if (chunk.finalize) sent.parameters["finalize"] = true;
    const client::Status status = stream_.TryPush(sent);
    return status.ok() ? absl::OkStatus() : StreamLost(server_->client.address(), status);
  }

  const std::shared_ptr<const SpeechServer> server_;
  const std::shared_ptr<PendingChunks> pending_ = std::make_shared<PendingChunks>();
  bool ended_ = false;  // guarded by pending_->mutex
  client::SpeechStream stream_;
};

class RemoteRecognizer final : public Recognizer {
 public:
  explicit RemoteRecognizer(SpeechServer server)
      : server_(std::make_shared<SpeechServer>(std::move(server))) {}

  const RecognizerInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<SpeechStream>> OpenStream(const StreamOptions& options) override {
    auto stream = std::make_unique<RemoteStream>(server_);
    PARLEY_RETURN_IF_ERROR(stream->Open(options));
    return stream;
  }

 private:
  const std::shared_ptr<const SpeechServer> server_;
  const RecognizerInfo info_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Recognizer>> ConnectRecognizer(const ServerFlags& server,
                                                              const std::string& model) {
  PARLEY_ASSIGN_OR_RETURN(SpeechServer connected, server.ConnectSpeech(model));
  return std::make_unique<RemoteRecognizer>(std::move(connected));
}

}  // namespace parley::cli
