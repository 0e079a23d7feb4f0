#include "parley/client/speech.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <utility>

#include "kept_recording.h"
#include "reconnector.h"
#include "stream_run.h"

namespace parley::client {
namespace {

using internal::SpeechPart;
using internal::StreamRun;
using WhenFull = StreamRun::WhenFull;

// A longer chunk goes as several requests.
constexpr size_t kMaxRequestSamples = 1 << 18;

Status NotOpen() {
  return {StatusCode::kFailedPrecondition, "no stream is open; call SpeechStream::Open"};
}

Status ReadOutputs(const InferResult& in, SpeechResult& out) {
  for (const auto& [name, field] : {std::pair{"TEXT", &out.text},
                                    {"CTM", &out.ctm},
                                    {"RESULT", &out.json},
                                    {"RAW_LATTICE", &out.lattice}}) {
    if (in.Find(name) == nullptr) continue;
    const auto elements = in.StringViews(name);
    if (!elements.ok()) return elements.status();
    if (!elements->empty()) *field = elements->front();
  }
  return in.status();
}

bool HasOutputs(const SpeechResult& result) {
  return result.text || result.ctm || result.json || result.lattice;
}

}  // namespace

InferRequest MakeSpeechRequest(const SpeechModel& model, Buffer samples) {
  const auto shape = [&](size_t length) {
    const auto last = static_cast<int64_t>(length);
    return model.batched ? Shape{1, last} : Shape{last};
  };
  const size_t count = samples.size() / sizeof(float);
  const size_t length = std::max(count, model.fixed_samples);
  InferRequest request(model.name);
  Input& audio = request.inputs.emplace_back(
      Input::Raw("WAV_DATA", "FP32", shape(length), std::move(samples)));
  if (length > count) audio.data.push_back(Buffer::Own(std::vector<float>(length - count)));
  if (model.has_sample_count) {
    request.inputs.push_back(
        Input::Of("WAV_DATA_DIM", shape(1), std::vector{static_cast<int32_t>(count)}));
  }
  return request;
}

// The stream's callbacks share it with the SpeechStream.
class SpeechStream::State {
 public:
  State(SpeechModel model, SpeechOptions options)
      : model_(std::move(model)), options_(std::move(options)) {}

  static StatusOr<Stream> Start(const std::shared_ptr<State>& self, const Client& client) {
    StreamOptions options;
    options.call = self->options_.call;
    options.on_response = [self](const InferResult& result) { self->Receive(result); };
    options.on_end = [self](const Status& status) { self->End(status); };
    const std::optional<ReconnectOptions>& reconnect = self->options_.reconnect;
    StreamRun::OnLoss on_loss;
    if (reconnect) on_loss = [self](const Status& cause) { self->Lost(cause); };
    const std::scoped_lock lock(self->mutex_);
    StatusOr<Stream> stream = client.StartStream(std::move(options), std::move(on_loss));
    if (!stream.ok()) return stream;
    self->run_ = stream->state_->run();
    if (reconnect) {
      self->reconnector_.emplace(*reconnect, self->options_.call, self->run_,
                                 [state = self.get()] { state->Resume(); });
    }
    return stream;
  }

  Status Push(const SpeechChunk& chunk, WhenFull when_full) {
    if (Status status = Check(chunk); !status.ok()) return status;
    std::unique_lock lock(mutex_);
    if (when_full == WhenFull::kWait && Full() && !run_->InCallback()) {
      room_.wait_for(lock, internal::Bounded(options_.send_timeout),
                     [this] { return ended_ || !Full(); });
    }
    if (Full() && !run_->end_status()) {
      wants_room_ = true;
      return {StatusCode::kResourceExhausted,
              "too much audio is unanswered; wait for results, or raise max_unanswered_samples "
              "and max_unanswered_chunks"};
    }
    return Send(chunk);
  }

  StatusOr<SpeechResult> Finish(std::chrono::microseconds timeout) {
    std::unique_lock lock(mutex_);
    SpeechChunk end;
    end.last = true;
    const Status sent = sequence_id_ != 0 || chunks_ == 0 ? Send(end) : Status();
    finishing_ = true;
    Advance();
    lock.unlock();
    const Status ended = run_->Finish(timeout);
    lock.lock();
    for (const Status& status : {first_error_, ended, sent}) {
      if (!status.ok()) return status;
    }
    if (last_ && last_->recording + 1 == recordings_) return *last_;
    return Status(StatusCode::kDataLoss, "the server gave no outputs for the last chunk");
  }

 private:
  Status Check(const SpeechChunk& chunk) const {
    const size_t bytes = chunk.samples.size();
    if (bytes % sizeof(float) != 0) {
      return {StatusCode::kInvalidArgument,
              "a chunk has " + std::to_string(bytes) + " bytes, but its samples must be floats"};
    }
    if (reconnector_ && chunk.parameters.count("sample_rate") > 0) {
      return {StatusCode::kInvalidArgument,
              "a stream that reconnects has one sample rate; leave it out of the chunk"};
    }
    const size_t fixed = model_.fixed_samples * sizeof(float);
    if (fixed == 0 || model_.has_sample_count || chunk.last || (bytes > 0 && bytes % fixed == 0)) {
      return {};
    }
    return {StatusCode::kInvalidArgument, "the model " + model_.name +
                                              " would hear padding as silence; push multiples of " +
                                              std::to_string(model_.fixed_samples) + " samples"};
  }

  bool Full() const {
    return unanswered_chunks_ > 0 && (unanswered_chunks_ >= options_.max_unanswered_chunks ||
                                      unanswered_samples_ >= options_.max_unanswered_samples);
  }

  size_t BytesOfRequest() const {
    return (model_.fixed_samples > 0 ? model_.fixed_samples : kMaxRequestSamples) * sizeof(float);
  }

  // With `start`, it begins its sequence and has those parameters too.
  InferRequest Make(const SpeechPart& part, uint64_t id, uint64_t sequence_id,
                    const Parameters* start) const {
    InferRequest request = MakeSpeechRequest(model_, part.audio);
    request.id = std::to_string(id);
    request.sequence_id = sequence_id;
    request.sequence_start = start != nullptr;
    request.sequence_end = part.last_chunk && part.covers_chunk;
    request.parameters = part.parameters;
    if (start != nullptr) {
      for (const auto& [name, value] : *start) request.parameters[name] = value;
    }
    request.outputs.assign(part.outputs.begin(), part.outputs.end());
    return request;
  }

  std::vector<SpeechPart> Split(const SpeechChunk& chunk) const {
    const size_t step = BytesOfRequest();
    std::vector<SpeechPart> parts;
    for (size_t offset = 0; offset == 0 || offset < chunk.samples.size(); offset += step) {
      SpeechPart& part = parts.emplace_back();
      part.recording = recordings_;
      part.chunk = chunks_;
      part.audio = chunk.samples.Slice(offset, step);
      part.samples = part.audio.size() / sizeof(float);
      part.covers_chunk = offset + step >= chunk.samples.size();
      part.last_chunk = chunk.last;
      if (part.covers_chunk) part.parameters = chunk.parameters;
      const bool ends = chunk.last && part.covers_chunk;
      const auto& usual = ends ? options_.final_outputs : options_.partial_outputs;
      part.outputs = chunk.outputs.empty() ? usual : chunk.outputs;
    }
    return parts;
  }

  Parameters StartParameters(const SpeechPart& first) const {
    Parameters start = first.parameters;
    if (options_.sample_rate != 0) start.emplace("sample_rate", int64_t{options_.sample_rate});
    start.insert(options_.parameters.begin(), options_.parameters.end());
    return start;
  }

  // Encodes all of the chunk's requests before it sends one.
  Status Send(const SpeechChunk& chunk) {
    std::vector<SpeechPart> parts = Split(chunk);
    const bool starts = sequence_id_ == 0;
    const uint64_t sequence_id = starts ? NewSequenceId() : sequence_id_;
    const Parameters start = starts ? StartParameters(parts.front()) : Parameters();
    if (options_.reconnect && starts) {
      kept_.erase(recordings_);  // of a first chunk that could not be sent
      kept_.try_emplace(recordings_, sequence_id, start, options_.sample_rate,
                        options_.reconnect->max_kept_bytes);
    }
    std::vector<StreamRun::Outgoing> encoded;
    for (SpeechPart& part : parts) {
      if (reconnector_) kept_.at(recordings_).Prepare(part);
      StatusOr<StreamRun::Outgoing> outgoing =
          run_->Encode(Make(part, requests_ + encoded.size() + 1, sequence_id,
                            starts && encoded.empty() ? &start : nullptr));
      if (!outgoing.ok()) return outgoing.status();
      encoded.push_back(*std::move(outgoing));
      if (!reconnector_) part.audio = {};
    }
    for (size_t i = 0; i < parts.size(); ++i) {
      Status status = run_->Send(std::move(encoded[i]), WhenFull::kAccept);
      if (!status.ok()) return status;
      unanswered_samples_ += parts[i].samples;
      unanswered_.emplace(++requests_, std::move(parts[i]));
    }
    ++chunks_;
    ++unanswered_chunks_;
    if (chunk.last) ++recordings_;
    sequence_id_ = chunk.last ? 0 : sequence_id;
    Advance();
    return {};
  }

  void Advance() {
    if (reconnector_) reconnector_->Advance(!unanswered_.empty(), finishing_);
  }

  void Lost(const Status& cause) {
    const std::scoped_lock lock(mutex_);
    if (reconnector_) reconnector_->Lost(cause);
    Advance();
  }

  // Each recording gets a new sequence id, since the old one may live on where it was.
  void Resume() {
    const std::scoped_lock lock(mutex_);
    if (!reconnector_) return;
    std::map<uint64_t, std::vector<SpeechPart>> lost;
    for (const auto& [id, part] : unanswered_) lost[part.recording].push_back(part);
    unanswered_.clear();
    std::vector<InferRequest> requests;
    for (auto& [recording, kept] : kept_) {
      const bool open = recording == recordings_;
      if (open && sequence_id_ == 0) continue;
      const auto parts = kept.Resume(std::move(lost[recording]), BytesOfRequest());
      if (!parts.ok()) return reconnector_->GiveUp(parts.status().message());
      const uint64_t sequence_id = NewSequenceId();
      if (open) sequence_id_ = sequence_id;
      const Parameters* start = &kept.start();
      for (const SpeechPart& part : *parts) {
        requests.push_back(Make(part, ++requests_, sequence_id, std::exchange(start, nullptr)));
        unanswered_.emplace(requests_, part);
      }
    }
    reconnector_->Redial(options_.call, requests);
  }

  Status Keep(const SpeechPart& part, bool answered, SpeechResult& result) {
    const auto kept = kept_.find(part.recording);
    if (!reconnector_ || kept == kept_.end()) return {};
    Status status = result.status.ok() ? kept->second.Note(part, answered, result) : Status();
    if (!answered || part.repeated) return status;
    reconnector_->Progress();
    if (part.last_chunk && part.covers_chunk) kept_.erase(kept);
    return status;
  }

  void Receive(const InferResult& response) {
    uint64_t id = 0;
    std::from_chars(response.id().data(), response.id().data() + response.id().size(), id);
    SpeechResult result;
    result.status = ReadOutputs(response, result);
    std::unique_lock lock(mutex_);
    // The server is full or is stopping.
    if (options_.reconnect && result.status.code() == StatusCode::kUnavailable) {
      return run_->Disconnect(result.status);
    }
    if (first_error_.ok()) first_error_ = result.status;
    const auto found = unanswered_.find(id);
    if (found == unanswered_.end()) {
      if (id > 0 && id <= requests_) return;  // after that request's final response
      return run_->Abort(result.status.ok() ? Status(StatusCode::kDataLoss,
                                                     "the server answered an unknown request")
                                            : result.status);
    }
    const SpeechPart& sent = found->second;
    if (Status kept = Keep(sent, response.final(), result); !kept.ok()) return run_->Abort(kept);
    const bool has_outputs = reconnector_ ? HasOutputs(result) : !response.outputs().empty();
    result.recording = sent.recording;
    result.chunk = sent.chunk;
    result.covers_chunk = sent.covers_chunk;
    result.chunk_done = sent.covers_chunk && response.final();
    result.last_chunk = sent.last_chunk;
    if (sent.last_chunk && sent.covers_chunk && has_outputs &&
        (!last_ || last_->recording <= sent.recording)) {
      last_ = result;
    }
    if (response.final()) {
      unanswered_samples_ -= sent.samples;
      if (sent.covers_chunk) --unanswered_chunks_;
      unanswered_.erase(found);
    }
    const bool tell_of_room = !Full() && std::exchange(wants_room_, false);
    if (!Full()) room_.notify_all();
    lock.unlock();
    const bool has_news = result.chunk_done || !result.status.ok() || has_outputs;
    if (has_news && options_.on_result) options_.on_result(std::move(result));
    if (tell_of_room && options_.on_room && !run_->end_status()) options_.on_room();
  }

  void End(Status status) {
    std::unique_lock lock(mutex_);
    if (status.ok() && (!unanswered_.empty() || sequence_id_ != 0)) {
      status = {StatusCode::kUnavailable, "the server ended the stream before the recording's end"};
    }
    if (first_error_.ok()) first_error_ = status;
    ended_ = true;
    room_.notify_all();
    lock.unlock();
    if (options_.on_end) options_.on_end(std::move(status));
  }

  const SpeechModel model_;
  const SpeechOptions options_;
  std::shared_ptr<StreamRun> run_;  // set once, in Start; the run lets go of this at its end

  std::mutex mutex_;  // guards the rest
  std::condition_variable room_;
  uint64_t sequence_id_ = 0;  // 0 between recordings
  uint64_t recordings_ = 0;
  uint64_t chunks_ = 0;
  uint64_t requests_ = 0;
  std::map<uint64_t, SpeechPart> unanswered_;  // by request id
  size_t unanswered_samples_ = 0;
  size_t unanswered_chunks_ = 0;
  bool wants_room_ = false;
  bool finishing_ = false;
  bool ended_ = false;
  Status first_error_;
  std::optional<SpeechResult> last_;
  // These two are for a stream that reconnects.
  std::optional<internal::Reconnector> reconnector_;
  std::map<uint64_t, internal::KeptRecording> kept_;  // the recordings that have not been answered
};

StatusOr<SpeechStream> SpeechStream::Open(const Client& client, SpeechModel model,
                                          SpeechOptions options) {
  if (Status status = internal::CheckReconnectOptions(options.reconnect); !status.ok())
    return status;
  if (options.reconnect && options.sample_rate <= 0) {
    return Status(StatusCode::kInvalidArgument,
                  "to reconnect, set sample_rate, which tells where in the audio a result ends");
  }
  SpeechStream speech;
  speech.state_ = std::make_shared<State>(std::move(model), std::move(options));
  StatusOr<Stream> stream = State::Start(speech.state_, client);
  if (!stream.ok()) return stream.status();
  speech.stream_ = *std::move(stream);
  return speech;
}

SpeechStream::SpeechStream() = default;
SpeechStream::SpeechStream(SpeechStream&& other) noexcept = default;
SpeechStream::~SpeechStream() = default;

SpeechStream& SpeechStream::operator=(SpeechStream&& other) noexcept {
  if (this == &other) return *this;
  stream_ = std::move(other.stream_);  // first, since its callbacks may still use the state
  state_ = std::move(other.state_);
  return *this;
}

// Each holds the state, since a callback may destroy the SpeechStream meanwhile.
Status SpeechStream::Push(const SpeechChunk& chunk) {
  const std::shared_ptr<State> state = state_;
  return state ? state->Push(chunk, WhenFull::kWait) : NotOpen();
}

Status SpeechStream::TryPush(const SpeechChunk& chunk) {
  const std::shared_ptr<State> state = state_;
  return state ? state->Push(chunk, WhenFull::kRefuse) : NotOpen();
}

StatusOr<SpeechResult> SpeechStream::Finish(std::chrono::microseconds timeout) {
  const std::shared_ptr<State> state = state_;
  return state ? state->Finish(timeout) : NotOpen();
}

Status SpeechStream::Write(const float* samples, size_t count) {
  SpeechChunk chunk;
  chunk.samples = Buffer::Borrow(samples, count * sizeof(float));
  return Push(chunk);
}

Status SpeechStream::Write(const int16_t* samples, size_t count) {
  SpeechChunk chunk;
  chunk.samples = Buffer::Own(std::vector<float>(samples, samples + count));
  return Push(chunk);
}

void SpeechStream::Cancel() { stream_.Cancel(); }

void SpeechStream::Detach() {
  stream_.Detach();
  state_ = nullptr;
}

}  // namespace parley::client
