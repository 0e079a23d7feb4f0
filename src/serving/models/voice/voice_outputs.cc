#include "serving/models/voice/voice_outputs.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "serving/json.h"

namespace parley::serving {
namespace {

using Kind = VoiceEvent::Kind;

// In the order of Kind.
constexpr std::array kEventNames = {"partial", "heard", "answer", "interrupted", "done"};

}  // namespace

std::vector<TensorSpec> VoiceOutputs::Specs() {
  return {{"TEXT", DataType::kBytes, {1}},
          {"text_output", DataType::kBytes, {1}},
          {"RESULT", DataType::kBytes, {1}}};
}

VoiceOutputs::VoiceOutputs(const Request& request)
    : wanted_(request.outputs), joined_(request.joined) {}

bool VoiceOutputs::Wants(std::string_view name) const {
  return wanted_.empty() || std::ranges::count(wanted_, name) > 0;
}

std::vector<std::string> VoiceOutputs::SpeechOutputs() const {
  if (Wants("RESULT")) return {"TEXT", "RESULT"};
  return {"TEXT"};
}

void VoiceOutputs::AddUtterance(std::string_view json) {
  absl::StrAppend(&utterances_, utterances_.empty() ? "" : ",", json);
}

std::vector<Tensor> VoiceOutputs::Make(const VoiceEvent& event) {
  const bool of_user = event.kind == Kind::kPartial || event.kind == Kind::kHeard;
  if (of_user) heard_ = event.text;
  std::vector<Tensor> tensors;
  if (joined_ && !event.final()) return tensors;
  const auto add = [&](const char* name, std::string_view element) {
    if (!Wants(name)) return;
    tensors.push_back({.name = name, .type = DataType::kBytes, .shape = {1, 1}});
    AppendBytesElement(element, tensors.back().data);
  };
  if (of_user || joined_) add("TEXT", heard_);
  if (!of_user || joined_) {
    const bool is_new = !of_user && (joined_ || !event.final());
    add("text_output", is_new ? std::string_view(event.text) : "");
  }
  add("RESULT", TakeResult(event));
  return tensors;
}

std::string VoiceOutputs::TakeResult(const VoiceEvent& event) {
  std::string json = absl::StrCat(R"({"turn":)", event.turn, R"(,"event":")",
                                  kEventNames[static_cast<size_t>(event.kind)], R"(","text":)");
  AppendJsonString(event.text, json);
  if (!utterances_.empty()) {
    absl::StrAppend(&json, R"(,"utterances":[)", std::exchange(utterances_, {}), "]");
  }
  if (event.kind == Kind::kDone) {
    const AnswerEnd& end = event.end;
    absl::StrAppend(&json, R"(,"finish_reason":")",
                    end.reason == FinishReason::kLength ? "length" : "stop",
                    R"(","prompt_tokens":)", end.usage.prompt_tokens, R"(,"cached_tokens":)",
                    end.usage.cached_tokens, R"(,"output_tokens":)", end.usage.output_tokens,
                    R"(,"dropped_turns":)", end.dropped_turns);
  }
  json += '}';
  return json;
}

}  // namespace parley::serving
