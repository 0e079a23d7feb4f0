#include "cli/talk/voice_link.h"

#include <utility>
#include <variant>

#include "base/status_macros.h"
#include "cli/serve/serve_models.h"
#include "serving/triton/parameters.h"
#include "serving/triton/results.h"
#include "serving/triton/signatures.h"

namespace parley::cli {
namespace {

constexpr const char* kResult = "RESULT";
constexpr const char* kSampling = "sampling_parameters";

class LocalVoice final : public VoiceLink {
 public:
  LocalVoice(serving::ControlOptions options, OnResponse on_response)
      : name_(options.composed.back().name),
        on_response_(std::move(on_response)),
        control_(std::move(options), models_) {}
  ~LocalVoice() override { sequences_->Lose(*carrier_); }

  absl::Status Start() { return control_.Start(); }

  absl::Status Send(VoiceChunk chunk) override {
    serving::VoiceInput input{
        .speech = {.setup = {.options = {.segments = true}}, .audio = std::move(chunk.samples)}};
    PARLEY_RETURN_IF_ERROR(serving::ReadVoiceParameters(
        {chunk.parameters.begin(), chunk.parameters.end()}, chunk.first, input));
    if (!chunk.sampling_json.empty()) {
      input.settings = serving::AnswerSettingsOf(std::move(chunk.sampling_json));
    }
    serving::Request request{.sequence_id = 1U,
                             .start = chunk.first,
                             .end = chunk.last,
                             .carrier = carrier_,
                             .body = std::move(input)};
    PARLEY_ASSIGN_OR_RETURN(serving::ModelHandle model, models_.Find(name_, ""));
    sequences_->Submit(
        std::move(model), std::move(request),
        [tell = on_response_](const serving::Response& response) {
          if (!response.status.ok()) return tell(response.status);
          const auto& event = std::get<voice::Event>(response.event);
          tell(VoiceResponse{serving::ResultJson(event), response.final, event.sound});
        });
    return absl::OkStatus();
  }

 private:
  const std::string name_;
  const OnResponse on_response_;
  serving::Repository models_;
  serving::ModelControl control_;
  const std::shared_ptr<serving::Carrier> carrier_ = std::make_shared<serving::Carrier>();

  const std::shared_ptr<serving::SequenceTable> sequences_ =
      std::make_shared<serving::SequenceTable>(serving::SequenceLimits(), Clock::System());
};

class RemoteVoice final : public VoiceLink {
 public:
  RemoteVoice(SpeechServer server, bool speaks, client::Stream stream)
      : server_(std::move(server)), speaks_(speaks), stream_(std::move(stream)) {}

  absl::Status Send(VoiceChunk chunk) override {
    client::InferRequest request =
        client::MakeSpeechRequest(server_.model, client::Buffer::Own(std::move(chunk.samples)));
    request.outputs = {kResult};
    if (speaks_) request.outputs.emplace_back(serving::kSoundOutput);
    request.parameters = {chunk.parameters.begin(), chunk.parameters.end()};
    request.sequence_id = id_;
    request.sequence_start = chunk.first;
    request.sequence_end = chunk.last;
    if (!chunk.sampling_json.empty()) {
      const std::vector<std::string> elements = {chunk.sampling_json};
      request.inputs.push_back(client::Input::Of(kSampling, {1, 1}, elements));
    }
    const client::Status sent = stream_.Send(request);
    return sent.ok() ? absl::OkStatus() : StreamLost(server_.client.address(), sent);
  }

 private:
  const SpeechServer server_;
  const bool speaks_;
  const uint64_t id_ = client::NewSequenceId();
  client::Stream stream_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<VoiceLink>> OpenLocalVoice(const ServeFlags& flags,
                                                          VoiceLink::OnResponse on_response) {
  PARLEY_ASSIGN_OR_RETURN(serving::ControlOptions options, ControlOptionsOf(flags, {}));
  auto link = std::make_unique<LocalVoice>(std::move(options), std::move(on_response));
  PARLEY_RETURN_IF_ERROR(link->Start());
  return link;
}

absl::StatusOr<std::unique_ptr<VoiceLink>> OpenRemoteVoice(const ServerFlags& server,
                                                           const std::string& model, bool speaks,
                                                           VoiceLink::OnResponse on_response) {
  PARLEY_ASSIGN_OR_RETURN(SpeechServer connected, server.ConnectVoice(model));
  client::StreamOptions options{.statistics = false};
  options.on_response = [on_response](const client::InferResult& result) {
    const auto json = result.Strings(kResult);
    if (!json.ok()) return on_response(FromClient(json.status()));
    VoiceResponse response{json->at(0), result.final()};
    if (const auto sound = result.Values<int16_t>(serving::kSoundOutput); sound.ok()) {
      response.sound.assign(sound->begin(), sound->end());
    }
    on_response(std::move(response));
  };
  options.on_end = [tell = std::move(on_response), address = connected.client.address()](
                       const client::Status& end) { tell(StreamLost(address, end)); };
  auto stream = connected.client.StartStream(std::move(options));
  if (!stream.ok()) return FromClient(stream.status());
  return std::make_unique<RemoteVoice>(std::move(connected), speaks, std::move(*stream));
}

}  // namespace parley::cli
