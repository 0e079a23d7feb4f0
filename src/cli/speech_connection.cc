// The command line's one file that includes gRPC.
#include "cli/speech_connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub_callback.h>
#include <grpcpp/impl/proto_utils.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <future>
#include <mutex>
#include <random>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/status_macros.h"
#include "grpc_service.pb.h"

namespace parley::cli {
namespace {

namespace pb = inference;

constexpr std::string_view kService = "/inference.GRPCInferenceService/";
constexpr std::chrono::seconds kAnswerLimit{10};
constexpr std::chrono::seconds kProbeInterval{5};
constexpr int64_t kMaxFixedSamples = 1 << 24;

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

std::string& AddInput(pb::ModelInferRequest& message, const RemoteModel& model, const char* name,
                      const char* type, size_t length) {
  auto& input = *message.add_inputs();
  input.set_name(name);
  input.set_datatype(type);
  if (model.batched) input.add_shape(1);
  input.add_shape(static_cast<int64_t>(length));
  return *message.add_raw_input_contents();
}

void Encode(const SpeechRequest& request, const RemoteModel& model, pb::ModelInferRequest& out) {
  out.Clear();
  out.set_model_name(model.name);
  out.set_id(absl::StrCat(request.id));
  auto& parameters = *out.mutable_parameters();
  parameters["sequence_id"].set_int64_param(static_cast<int64_t>(request.sequence_id));
  parameters["sequence_start"].set_bool_param(request.start);
  parameters["sequence_end"].set_bool_param(request.end);
  parameters["triton_enable_empty_final_response"].set_bool_param(true);
  for (const auto& [name, value] : request.parameters) {
    if (const auto* truth = std::get_if<bool>(&value)) parameters[name].set_bool_param(*truth);
    if (const auto* whole = std::get_if<int64_t>(&value)) parameters[name].set_int64_param(*whole);
    if (const auto* text = std::get_if<std::string>(&value)) {
      parameters[name].set_string_param(*text);
    }
  }
  const size_t length = std::max(model.fixed_samples, request.samples.size());
  AddInput(out, model, "WAV_DATA", "FP32", length)
      .append(reinterpret_cast<const char*>(request.samples.data()), request.samples.size_bytes())
      .resize(length * sizeof(float));
  if (model.has_sample_count) {
    const auto count = static_cast<int32_t>(request.samples.size());
    AddInput(out, model, "WAV_DATA_DIM", "INT32", 1)
        .append(reinterpret_cast<const char*>(&count), sizeof(count));
  }
  for (const std::string& name : request.outputs) out.add_outputs()->set_name(name);
}

SpeechResponse Decode(const pb::ModelStreamInferResponse& message) {
  const pb::ModelInferResponse& in = message.infer_response();
  SpeechResponse out;
  if (!absl::SimpleAtoi(in.id(), &out.id)) out.id = 0;
  if (!message.error_message().empty()) out.status = absl::UnknownError(message.error_message());
  const auto flag = in.parameters().find("triton_final_response");
  out.final = flag == in.parameters().end() || flag->second.bool_param();
  for (int i = 0; i < in.outputs_size(); ++i) {
    std::string_view raw;
    if (i < in.raw_output_contents_size()) raw = in.raw_output_contents(i);
    uint32_t length = 0;
    if (raw.size() >= sizeof(length)) std::memcpy(&length, raw.data(), sizeof(length));
    if (raw.size() < sizeof(length) + length) {
      out.status.Update(absl::DataLossError(
          absl::StrCat("the server's output ", in.outputs(i).name(), " is cut short")));
      break;
    }
    out.outputs[in.outputs(i).name()] = raw.substr(sizeof(length), length);
  }
  return out;
}

class Connection final : public SpeechConnection, public std::enable_shared_from_this<Connection> {
 public:
  explicit Connection(std::string_view address) : address_(address) {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    channel_ = grpc::CreateCustomChannel(address_, grpc::InsecureChannelCredentials(), arguments);
  }

  absl::Status FindModel(std::string_view name);
  const RemoteModel& model() const override { return model_; }
  std::shared_ptr<SpeechCall> StartCall(SpeechCall::Handlers handlers) override;

  absl::Status Named(absl::StatusCode code, std::string_view what) const {
    return {code, absl::StrCat("the server at ", address_, " ", what)};
  }

  // A frozen or unplugged server closes no socket. gRPC's keepalive would notice, but servers drop
  // clients that ping more than once in five minutes.
  void ProbeLater();

 private:
  template <typename Out, typename In, typename Done>
  void Ask(std::string_view method, In request, Done done) {
    struct Exchange {
      grpc::ClientContext context;
      In request;
      Out response;
    };
    const auto exchange = std::make_shared<Exchange>();
    exchange->request = std::move(request);
    exchange->context.set_deadline(std::chrono::system_clock::now() + kAnswerLimit);
    grpc::TemplatedGenericStubCallback<In, Out>(channel_).UnaryCall(
        &exchange->context, absl::StrCat(kService, method), {}, &exchange->request,
        &exchange->response, [exchange, done = std::move(done)](const grpc::Status& status) {
          done(FromGrpc(status), exchange->response);
        });
  }

  template <typename Out, typename In>
  absl::StatusOr<Out> AskAndWait(std::string_view method, In request) {
    const auto answer = std::make_shared<std::promise<absl::StatusOr<Out>>>();
    Ask<Out>(method, std::move(request), [answer](const absl::Status& status, const Out& out) {
      answer->set_value(status.ok() ? absl::StatusOr<Out>(out) : status);
    });
    absl::StatusOr<Out> result = answer->get_future().get();
    if (result.ok()) return result;
    const absl::Status& status = result.status();
    const bool absent = absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status);
    return Named(
        status.code(),
        absl::StrCat(absent ? "cannot be reached; check the address, and that it runs: " : "says: ",
                     status.message()));
  }

  class Call;

  const std::string address_;
  std::shared_ptr<grpc::Channel> channel_;
  RemoteModel model_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Call>> calls_;  // guarded by mutex_
};

class Connection::Call final
    : public SpeechCall,
      public grpc::ClientBidiReactor<pb::ModelInferRequest, pb::ModelStreamInferResponse> {
 public:
  Call(std::shared_ptr<Connection> connection, Handlers handlers)
      : connection_(std::move(connection)), handlers_(std::move(handlers)) {}

  void Start(std::shared_ptr<Call> self) {
    self_ = std::move(self);
    grpc::TemplatedGenericStubCallback<pb::ModelInferRequest, pb::ModelStreamInferResponse>(
        connection_->channel_)
        .PrepareBidiStreamingCall(&context_, absl::StrCat(kService, "ModelStreamInfer"), {}, this);
    AddHold();  // for Send; given up when neither reading nor writing goes on
    StartRead(&incoming_);
    StartCall();
  }

  void Send(SpeechRequest request) override {
    std::unique_lock lock(mutex_);
    if (ended_) return;
    queue_.push_back(std::move(request));
    if (!std::exchange(writing_, true)) WriteNext(lock);
  }

  void Cancel() override { context_.TryCancel(); }

  void Abandon() {
    abandoned_ = true;
    Cancel();
  }

 private:
  void WriteNext(std::unique_lock<std::mutex>& lock) {
    const SpeechRequest request = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    Encode(request, connection_->model(), outgoing_);
    StartWrite(&outgoing_);
  }

  void OnWriteDone(bool ok) override {
    std::unique_lock lock(mutex_);
    if (ok && !ended_ && !queue_.empty()) return WriteNext(lock);
    writing_ = false;
    const bool ended = ended_;
    lock.unlock();
    if (ended) RemoveHold();
  }

  void OnReadDone(bool ok) override {
    if (ok) {
      handlers_.on_response(Decode(incoming_));
      return StartRead(&incoming_);
    }
    std::unique_lock lock(mutex_);
    ended_ = true;
    const bool writing = writing_;
    lock.unlock();
    if (!writing) RemoveHold();
  }

  void OnDone(const grpc::Status& status) override {
    const std::shared_ptr<Call> self = std::move(self_);
    const std::string what =
        abandoned_ ? absl::StrCat("has not answered for ", kAnswerLimit.count(), " s")
                   : absl::StrCat("ended the stream or was lost: ",
                                  status.ok() ? "no reason given" : status.error_message());
    const auto code =
        abandoned_ || status.ok() ? absl::StatusCode::kUnavailable : FromGrpc(status).code();
    std::exchange(handlers_, {}).on_end(connection_->Named(code, what));
  }

  const std::shared_ptr<Connection> connection_;
  Handlers handlers_;
  std::shared_ptr<Call> self_;
  grpc::ClientContext context_;
  pb::ModelInferRequest outgoing_;
  pb::ModelStreamInferResponse incoming_;
  std::atomic<bool> abandoned_ = false;
  std::mutex mutex_;
  std::deque<SpeechRequest> queue_;  // guarded by mutex_
  bool writing_ = false;             // guarded by mutex_
  bool ended_ = false;               // guarded by mutex_
};

absl::Status Connection::FindModel(std::string_view name) {
  model_.name = name;
  if (name.empty()) {
    PARLEY_ASSIGN_OR_RETURN(const auto all, AskAndWait<pb::ModelStatisticsResponse>(
                                                "ModelStatistics", pb::ModelStatisticsRequest()));
    std::vector<std::string> names;
    for (const pb::ModelStatistics& model : all.model_stats()) {
      if (std::ranges::count(names, model.name()) == 0) names.push_back(model.name());
    }
    if (names.size() != 1) {
      return Named(absl::StatusCode::kInvalidArgument,
                   absl::StrCat("has ", names.size(), " models (", absl::StrJoin(names, ", "),
                                "); name one with --model"));
    }
    model_.name = names.front();
  }
  pb::ModelMetadataRequest request;
  request.set_name(model_.name);
  PARLEY_ASSIGN_OR_RETURN(const auto metadata,
                          AskAndWait<pb::ModelMetadataResponse>("ModelMetadata", request));
  bool takes_audio = false;
  for (const auto& input : metadata.inputs()) {
    model_.has_sample_count |= input.name() == "WAV_DATA_DIM";
    if (input.name() != "WAV_DATA" || input.shape().empty()) continue;
    const int64_t length = *input.shape().rbegin();
    takes_audio = length <= kMaxFixedSamples;
    model_.batched = input.shape_size() > 1;
    model_.fixed_samples = std::max<int64_t>(length, 0);
  }
  if (takes_audio) return absl::OkStatus();
  return Named(absl::StatusCode::kInvalidArgument,
               absl::StrCat("has no usable input WAV_DATA in its model ", model_.name,
                            "; name a speech model with --model"));
}

std::shared_ptr<SpeechCall> Connection::StartCall(SpeechCall::Handlers handlers) {
  const auto call = std::make_shared<Call>(shared_from_this(), std::move(handlers));
  call->Start(call);
  const std::scoped_lock lock(mutex_);
  std::erase_if(calls_, [](const auto& other) { return other.expired(); });
  calls_.push_back(call);
  return call;
}

void Connection::ProbeLater() {
  const auto answered = [weak = weak_from_this()](const absl::Status& status, const auto&) {
    const std::shared_ptr<Connection> self = weak.lock();
    if (self == nullptr) return;
    self->ProbeLater();
    if (!absl::IsDeadlineExceeded(status)) return;
    std::unique_lock lock(self->mutex_);
    const auto calls = std::exchange(self->calls_, {});
    lock.unlock();
    for (const auto& entry : calls) {
      if (const std::shared_ptr<Call> call = entry.lock()) call->Abandon();
    }
  };
  Clock& clock = Clock::System();
  clock.RunAt(clock.Now() + kProbeInterval, [weak = weak_from_this(), answered] {
    if (const std::shared_ptr<Connection> self = weak.lock()) {
      self->Ask<pb::ServerLiveResponse>("ServerLive", pb::ServerLiveRequest(), answered);
    }
  });
}

}  // namespace

absl::StatusOr<std::shared_ptr<SpeechConnection>> SpeechConnection::Open(std::string_view address,
                                                                         std::string_view model) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  if (colon == 0 || colon == std::string_view::npos || address.find('/') < colon ||
      !absl::SimpleAtoi(address.substr(colon + 1), &port) || port == 0 || port > 65535) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the server's address is \"", address, "\", but must be HOST:PORT, as in 127.0.0.1:8001"));
  }
  auto connection = std::make_shared<Connection>(address);
  PARLEY_RETURN_IF_ERROR(connection->FindModel(model));
  connection->ProbeLater();
  return connection;
}

uint64_t NewSequenceId() {
  static std::atomic<uint64_t> last = uint64_t{std::random_device()()} << 30;
  return ++last;
}

}  // namespace parley::cli
