#include "parley/client/speech.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <utility>

#include "stream_run.h"

namespace parley::client {
namespace {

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
    const std::scoped_lock lock(self->mutex_);
    StatusOr<Stream> stream = client.StartStream(std::move(options));
    if (stream.ok()) self->run_ = stream->state_->run();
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
  // A request that awaits its final response.
  struct Sent {
    uint64_t recording = 0;
    uint64_t chunk = 0;
    size_t samples = 0;
    bool covers_chunk = false;
    bool last_chunk = false;
  };

  Status Check(const SpeechChunk& chunk) const {
    const size_t bytes = chunk.samples.size();
    if (bytes % sizeof(float) != 0) {
      return {StatusCode::kInvalidArgument,
              "a chunk has " + std::to_string(bytes) + " bytes, but its samples must be floats"};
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

  // Encodes all of the chunk's requests before it sends one.
  Status Send(const SpeechChunk& chunk) {
    const size_t step =
        (model_.fixed_samples > 0 ? model_.fixed_samples : kMaxRequestSamples) * sizeof(float);
    const uint64_t sequence_id = sequence_id_ != 0 ? sequence_id_ : NewSequenceId();
    std::vector<std::pair<StreamRun::Outgoing, Sent>> parts;
    for (size_t offset = 0; offset == 0 || offset < chunk.samples.size(); offset += step) {
      const Buffer samples = chunk.samples.Slice(offset, step);
      const bool covers = offset + step >= chunk.samples.size();
      InferRequest request = MakeSpeechRequest(model_, samples);
      request.id = std::to_string(requests_ + parts.size() + 1);
      request.sequence_id = sequence_id;
      request.sequence_start = sequence_id_ == 0 && offset == 0;
      request.sequence_end = chunk.last && covers;
      if (covers) request.parameters = chunk.parameters;
      if (request.sequence_start) {
        if (options_.sample_rate != 0) {
          request.parameters.emplace("sample_rate", int64_t{options_.sample_rate});
        }
        request.parameters.insert(options_.parameters.begin(), options_.parameters.end());
      }
      const auto& usual = request.sequence_end ? options_.final_outputs : options_.partial_outputs;
      const auto& outputs = chunk.outputs.empty() ? usual : chunk.outputs;
      request.outputs.assign(outputs.begin(), outputs.end());
      StatusOr<StreamRun::Outgoing> outgoing = run_->Encode(request);
      if (!outgoing.ok()) return outgoing.status();
      parts.emplace_back(
          *std::move(outgoing),
          Sent{recordings_, chunks_, samples.size() / sizeof(float), covers, chunk.last});
    }
    for (auto& [outgoing, sent] : parts) {
      Status status = run_->Send(std::move(outgoing), WhenFull::kAccept);
      if (!status.ok()) return status;
      unanswered_.emplace(++requests_, sent);
      unanswered_samples_ += sent.samples;
    }
    ++chunks_;
    ++unanswered_chunks_;
    if (chunk.last) ++recordings_;
    sequence_id_ = chunk.last ? 0 : sequence_id;
    return {};
  }

  void Receive(const InferResult& response) {
    uint64_t id = 0;
    std::from_chars(response.id().data(), response.id().data() + response.id().size(), id);
    SpeechResult result;
    result.status = ReadOutputs(response, result);
    std::unique_lock lock(mutex_);
    if (first_error_.ok()) first_error_ = result.status;
    const auto found = unanswered_.find(id);
    if (found == unanswered_.end()) {
      if (id > 0 && id <= requests_) return;  // after that request's final response
      return run_->Abort(result.status.ok() ? Status(StatusCode::kDataLoss,
                                                     "the server answered an unknown request")
                                            : result.status);
    }
    const Sent sent = found->second;
    result.recording = sent.recording;
    result.chunk = sent.chunk;
    result.covers_chunk = sent.covers_chunk;
    result.chunk_done = sent.covers_chunk && response.final();
    result.last_chunk = sent.last_chunk;
    if (sent.last_chunk && sent.covers_chunk && !response.outputs().empty() &&
        (!last_ || last_->recording <= sent.recording)) {
      last_ = result;
    }
    if (response.final()) {
      unanswered_.erase(found);
      unanswered_samples_ -= sent.samples;
      if (sent.covers_chunk) --unanswered_chunks_;
    }
    const bool tell_of_room = !Full() && std::exchange(wants_room_, false);
    if (!Full()) room_.notify_all();
    lock.unlock();
    const bool has_news = result.chunk_done || !result.status.ok() || !response.outputs().empty();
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
  std::map<uint64_t, Sent> unanswered_;
  size_t unanswered_samples_ = 0;
  size_t unanswered_chunks_ = 0;
  bool wants_room_ = false;
  bool ended_ = false;
  Status first_error_;
  std::optional<SpeechResult> last_;
};

StatusOr<SpeechStream> SpeechStream::Open(const Client& client, SpeechModel model,
                                          SpeechOptions options) {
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
