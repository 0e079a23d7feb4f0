#include "cli/remote_recognizer.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <mutex>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "cli/speech_connection.h"

namespace parley::cli {
namespace {

using nlohmann::json;

// A longer chunk goes as several requests.
constexpr size_t kMaxRequestSamples = 1 << 18;

RequestParameters ParametersOf(const StreamOptions& options) {
  const auto dump = [](const json& value) {
    return value.dump(-1, ' ', false, json::error_handler_t::replace);
  };
  RequestParameters parameters;
  if (options.sample_rate != 0) parameters["sample_rate"] = options.sample_rate;
  if (options.segments) parameters["segments"] = true;
  if (options.endpoint_silence_ms) parameters["endpoint_silence_ms"] = *options.endpoint_silence_ms;
  if (options.alternatives != 0) parameters["alternatives"] = options.alternatives;
  if (!options.phrases.empty()) parameters["phrases"] = dump(options.phrases);
  if (!options.boost.empty()) parameters["boost"] = dump(options.boost);
  return parameters;
}

std::vector<Word> WordsOf(const json& owner) {
  std::vector<Word> words;
  for (const json& word : owner.at("words")) {
    words.push_back({.text = word.at("word"),
                     .start = word.at("start"),
                     .end = word.at("end"),
                     .confidence = word.at("confidence"),
                     .settled = word.at("settled")});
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
                           .warnings = result.at("warnings")};
  for (const json& alternative : result.at("alternatives")) {
    const json& score = alternative.at("score");
    transcript.alternatives.push_back({.text = alternative.at("text"),
                                       .words = WordsOf(alternative),
                                       .score = score.is_null()
                                                    ? -std::numeric_limits<double>::infinity()
                                                    : score.get<double>()});
  }
  return transcript;
} catch (const json::exception& error) {
  return absl::DataLossError(absl::StrCat("the server's RESULT is malformed: ", error.what()));
}

// The chunks of a stream that await their results. The call's handlers share it with the stream.
struct Waiting {
  struct Chunk {
    uint64_t last_request = 0;
    size_t samples = 0;
    bool wants_partial = false;
    SpeechStream::Callback done;
    std::vector<Transcript> results;
  };

  absl::Status Receive(SpeechResponse response) {
    PARLEY_RETURN_IF_ERROR(response.status);
    std::unique_lock lock(mutex);
    if (chunks.empty()) return absl::OkStatus();
    Chunk& chunk = chunks.front();
    const bool last_request = response.id == chunk.last_request;
    if (response.id == 0 || response.id > chunk.last_request) {
      return absl::DataLossError("the server's responses are out of order");
    }
    if (response.outputs.contains("RESULT")) {
      PARLEY_ASSIGN_OR_RETURN(Transcript transcript, ParseResult(response.outputs["RESULT"]));
      transcript.lattice = std::move(response.outputs["RAW_LATTICE"]);
      if (transcript.final || (last_request && chunk.wants_partial)) {
        chunk.results.push_back(std::move(transcript));
      }
    }
    if (!last_request || !response.final) return absl::OkStatus();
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
  size_t samples = 0;
  absl::Status failure;
};

class RemoteStream final : public SpeechStream {
 public:
  RemoteStream(SpeechConnection& connection, const StreamOptions& options)
      : request_samples_(connection.model().fixed_samples > 0 ? connection.model().fixed_samples
                                                              : kMaxRequestSamples),
        parameters_(ParametersOf(options)),
        call_(connection.StartCall(
            {.on_response =
                 [waiting = waiting_](SpeechResponse response) {
                   const absl::Status status = waiting->Receive(std::move(response));
                   if (!status.ok()) waiting->Fail(status);
                 },
             .on_end = [waiting = waiting_](absl::Status status) { waiting->Fail(status); }})) {}

  ~RemoteStream() override { RemoteStream::Cancel(); }

  void PushAsync(AudioChunk chunk, Callback done) override {
    std::unique_lock lock(waiting_->mutex);
    if (absl::Status refusal = Check(chunk); !refusal.ok()) {
      lock.unlock();
      return std::move(done)(std::move(refusal));
    }
    ended_ = chunk.last;
    const auto audio = std::make_shared<const std::vector<float>>(std::move(chunk.samples));
    std::span<const float> rest = *audio;
    do {
      SpeechRequest request = {.id = ++requests_,
                               .sequence_id = sequence_id_,
                               .start = requests_ == 1,
                               .samples = rest.first(std::min(rest.size(), request_samples_)),
                               .audio = audio,
                               .parameters = std::exchange(parameters_, {}),
                               .outputs = {"RESULT"}};
      rest = rest.subspan(request.samples.size());
      request.end = rest.empty() && chunk.last;
      if (rest.empty() && chunk.finalize) request.parameters["finalize"] = true;
      if (chunk.lattice) request.outputs.emplace_back("RAW_LATTICE");
      call_->Send(std::move(request));
    } while (!rest.empty());
    waiting_->samples += audio->size();
    waiting_->chunks.push_back({.last_request = requests_,
                                .samples = audio->size(),
                                .wants_partial = chunk.partial != Partial::kNone,
                                .done = std::move(done)});
  }

  void Cancel() override {
    std::unique_lock lock(waiting_->mutex);
    waiting_->failure.Update(absl::CancelledError("the stream was cancelled"));
    lock.unlock();
    call_->Cancel();
  }

 private:
  absl::Status Check(const AudioChunk& chunk) const {
    PARLEY_RETURN_IF_ERROR(waiting_->failure);
    if (ended_) return absl::FailedPreconditionError("the stream has had its last chunk");
    if (waiting_->chunks.size() >= kMaxWaitingChunks ||
        waiting_->samples + chunk.samples.size() > kMaxWaitingSamples) {
      return absl::ResourceExhaustedError("too much audio is waiting; wait for earlier results");
    }
    if (!std::ranges::all_of(chunk.samples, [](float sample) { return std::isfinite(sample); })) {
      return absl::InvalidArgumentError("the audio has samples that are NaN or infinite");
    }
    return absl::OkStatus();
  }

  const std::shared_ptr<Waiting> waiting_ = std::make_shared<Waiting>();
  const uint64_t sequence_id_ = NewSequenceId();
  const size_t request_samples_;
  RequestParameters parameters_;  // guarded by waiting_->mutex
  uint64_t requests_ = 0;         // guarded by waiting_->mutex
  bool ended_ = false;            // guarded by waiting_->mutex
  const std::shared_ptr<SpeechCall> call_;
};

class RemoteRecognizer final : public Recognizer {
 public:
  explicit RemoteRecognizer(std::shared_ptr<SpeechConnection> connection)
      : connection_(std::move(connection)) {}

  const RecognizerInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<SpeechStream>> OpenStream(const StreamOptions& options) override {
    return std::make_unique<RemoteStream>(*connection_, options);
  }

 private:
  const std::shared_ptr<SpeechConnection> connection_;
  const RecognizerInfo info_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Recognizer>> ConnectRecognizer(std::string_view address,
                                                              std::string_view model) {
  PARLEY_ASSIGN_OR_RETURN(auto connection, SpeechConnection::Open(address, model));
  return std::make_unique<RemoteRecognizer>(std::move(connection));
}

}  // namespace parley::cli
