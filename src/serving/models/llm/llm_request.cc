#include "serving/models/llm/llm_request.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/blame.h"
#include "base/status_macros.h"
#include "serving/errors.h"
#include "serving/json.h"
#include "serving/models/llm/media_markers.h"
#include "serving/models/llm/parse_json.h"
#include "serving/models/llm/read_chat.h"
#include "serving/parameter_value.h"

namespace parley::serving {
namespace {

// In the order of LlmOp.
constexpr std::array<std::string_view, 9> kOpNames = {
    "generate", "prefill", "decode", "score", "checkpoint", "rewind", "clone", "cancel", "status"};
constexpr auto kOwnParameters = std::to_array<std::string_view>(
    {"op", "label", "from", "candidate", "system", "template", "template_variables",
     "special_tokens", "markers", "call_required", "parallel_calls", "allowed_tools", "sampler"});
constexpr std::array kReturns = {"finish_reason", "cumulative_logprob", "logprobs",
                                 "num_input_tokens", "num_output_tokens"};
constexpr size_t kMaxUnknownReported = 8;
// vLLM's default. With no template, a model may never end its text.
constexpr int kCompletionTokens = 16;

bool HasId(const Request& request) {
  return !std::holds_alternative<std::monostate>(request.sequence_id);
}

const Parameter* Find(const Request& request, std::string_view name) {
  for (const auto& [key, value] : request.parameters) {
    if (key == name) return &value;
  }
  return nullptr;
}

absl::StatusOr<std::vector<std::string_view>> Strings(const Request& request, std::string_view name,
                                                      int64_t most) {
  std::vector<std::string_view> strings;
  const Tensor* input = request.FindInput(name);
  if (input == nullptr) return strings;
  if (input->shape[0] > most) {
    return Invalid("input ", name, " has ", input->shape[0], " elements; the limit is ", most);
  }
  for (std::string_view data = input->data; const auto element = TakeBytesElement(data);) {
    strings.push_back(*element);
  }
  return strings;
}

std::optional<std::string_view> OneString(const Request& request, std::string_view name) {
  const Tensor* input = request.FindInput(name);
  std::string_view data = input == nullptr ? std::string_view() : input->data;
  return TakeBytesElement(data);
}

std::optional<bool> OneBool(const Request& request, std::string_view name) {
  const Tensor* input = request.FindInput(name);
  return input == nullptr ? std::nullopt : std::optional(input->data[0] != 0);
}

// Leaves `flag` as it is if the request has no such parameter.
absl::Status ReadFlag(const Request& request, std::string_view name, bool& flag) {
  if (const Parameter* value = Find(request, name)) {
    PARLEY_ASSIGN_OR_RETURN(flag, ParameterValue(name, *value).Bool());
  }
  return absl::OkStatus();
}

absl::StatusOr<LlmOp> ReadOp(const Request& request) {
  const Parameter* parameter = Find(request, "op");
  if (parameter == nullptr) {
    const bool opens_or_ends = HasId(request) && (request.start || request.end);
    return opens_or_ends && request.inputs.empty() ? LlmOp::kStatus : LlmOp::kGenerate;
  }
  const ParameterValue value("op", *parameter);
  const auto* name = std::ranges::find(kOpNames, value.Text());
  if (name == kOpNames.end()) return value.Refuse("one of " + absl::StrJoin(kOpNames, ", "));
  const auto op = static_cast<LlmOp>(name - kOpNames.begin());
  if (!HasId(request) && op != LlmOp::kGenerate && op != LlmOp::kPrefill && op != LlmOp::kScore &&
      op != LlmOp::kStatus) {
    return Invalid("the op ", *name, " acts on a session, so it needs a sequence_id");
  }
  return op;
}

absl::StatusOr<SequenceId> ReadSource(const Request& request) {
  if (!request.start) return Invalid("the op clone must be a session's first request");
  const Parameter* from = Find(request, "from");
  if (const auto* number = std::get_if<int64_t>(from)) return static_cast<uint64_t>(*number);
  if (const auto* text = std::get_if<std::string>(from)) return *text;
  return Invalid("the op clone needs the parameter from: a sequence id, as an int64 or a string");
}

absl::Status ReadSession(const Request& request, const EngineInfo& engine,
                         SessionOptions& session) {
  session.owner = request.owner;
  session.chat_template =
      (HasId(request) && engine.has_chat_template) || request.FindInput("messages") != nullptr;
  PARLEY_RETURN_IF_ERROR(ReadFlag(request, "template", session.chat_template));
  PARLEY_RETURN_IF_ERROR(ReadFlag(request, "special_tokens", session.parse_special_tokens));
  if (const Parameter* value = Find(request, "template_variables")) {
    session.template_variables = ParameterValue("template_variables", *value).Text();
  }
  if (const Parameter* value = Find(request, "sampler")) {
    session.sampler = ParameterValue("sampler", *value).Text();
  }
  if (const Parameter* value = Find(request, "system")) {
    session.messages.push_back({"system", ParameterValue("system", *value).Text()});
  }
  return absl::OkStatus();
}

absl::StatusOr<Content> ReadContent(const Request& request, const EngineInfo& engine) {
  PARLEY_ASSIGN_OR_RETURN(const auto images, Strings(request, "image", Session::kMaxMedia));
  PARLEY_ASSIGN_OR_RETURN(const auto audio, Strings(request, "audio", Session::kMaxMedia));
  const std::string_view text = OneString(request, "text_input").value_or("");
  bool markers = true;
  PARLEY_RETURN_IF_ERROR(ReadFlag(request, "markers", markers));
  PARLEY_ASSIGN_OR_RETURN(Content content,
                          PlaceMedia(markers ? text : "", {images.begin(), images.end()},
                                     {audio.begin(), audio.end()}, engine));
  if (!markers && !text.empty()) content.parts.push_back(Part::Text(std::string(text)));
  if (const Tensor* ids = request.FindInput("input_ids"); ids != nullptr && !ids->data.empty()) {
    std::vector<TokenId> tokens(ids->shape[0]);
    std::memcpy(tokens.data(), ids->data.data(), ids->data.size());
    content.parts.push_back(Part::Tokens(std::move(tokens)));
  }
  return content;
}

absl::Status ReadMessages(const Request& request, const EngineInfo& engine, LlmRequest& read) {
  if (!request.start || read.op == LlmOp::kClone || request.FindInput("text_input") != nullptr ||
      request.FindInput("input_ids") != nullptr) {
    return Invalid(
        "messages begin a conversation: send them on a first request, with no other text and not "
        "to clone");
  }
  if (!engine.has_chat_template) {
    return Blame("model",
                 Invalid("this model has no usable chat template; ask for a plain completion"));
  }
  ChatInputs inputs{.messages = OneString(request, "messages").value_or(""),
                    .tools = OneString(request, "tools")};
  PARLEY_ASSIGN_OR_RETURN(inputs.images, Strings(request, "image", Session::kMaxMedia));
  PARLEY_ASSIGN_OR_RETURN(inputs.audio, Strings(request, "audio", Session::kMaxMedia));
  PARLEY_RETURN_IF_ERROR(ReadFlag(request, "call_required", inputs.call_required));
  PARLEY_RETURN_IF_ERROR(ReadFlag(request, "parallel_calls", inputs.parallel_calls));
  if (const Parameter* value = Find(request, "allowed_tools")) {
    PARLEY_ASSIGN_OR_RETURN(
        inputs.allowed_tools,
        ParameterValue("allowed_tools", *value).Json(ParseJsonStrings, "a JSON list of names"));
  }
  PARLEY_RETURN_IF_ERROR(ReadChat(inputs, engine, read));
  if (read.op == LlmOp::kGenerate) read.op = LlmOp::kDecode;
  return absl::OkStatus();
}

absl::Status ReadDecoding(const Request& request, LlmRequest& read) {
  const bool stream = OneBool(request, "stream").value_or(false);
  const bool exclude = OneBool(request, "exclude_input_in_output").value_or(stream);
  if (stream && !exclude) {
    return Invalid("exclude_input_in_output is false, but a stream never repeats the input");
  }
  read.stream = stream && !request.joined;
  if (!exclude && read.op == LlmOp::kGenerate) {
    read.echo = OneString(request, "text_input").value_or("");
    if (!read.content.parts.empty()) read.echo_tokens = read.content.parts.back().tokens;
  }
  for (const char* name : kReturns) {
    if (OneBool(request, absl::StrCat("return_", name)) == true) read.returns.emplace_back(name);
  }
  if (!HasId(request) && !read.session.chat_template) read.decode.max_tokens = kCompletionTokens;
  read.decode.score_context = std::ranges::count(request.outputs, "prompt_logprobs") > 0;
  const auto json = OneString(request, "sampling_parameters");
  return json ? ReadSamplingJson(*json, read.decode)
              : ReadSamplingParameters(request.parameters, read.decode);
}

void WarnOfUnused(const Request& request, LlmRequest& read) {
  const bool has_json = request.FindInput("sampling_parameters") != nullptr;
  for (const auto& [name, value] : request.parameters) {
    if (std::ranges::count(kOwnParameters, name) > 0) continue;
    if (IsSamplingKey(name) && !has_json) continue;
    if (read.warnings.size() == kMaxUnknownReported) break;
    read.warnings.push_back(absl::StrCat(
        "the parameter ", Quote(name),
        IsSamplingKey(name) ? " yields to sampling_parameters" : " is unknown and had no effect"));
  }
}

}  // namespace

std::vector<TensorSpec> LlmRequest::Specs() {
  std::vector<TensorSpec> specs;
  const auto add = [&](std::string name, DataType type, int64_t size) {
    specs.push_back({.name = std::move(name), .type = type, .dims = {size}, .optional = true});
  };
  for (const char* name : {"text_input", "sampling_parameters", "messages", "tools"}) {
    add(name, DataType::kBytes, 1);
  }
  add("input_ids", DataType::kInt32, -1);
  for (const char* name : {"image", "audio", "targets"}) add(name, DataType::kBytes, -1);
  for (const char* name : {"stream", "exclude_input_in_output"}) add(name, DataType::kBool, 1);
  for (const char* name : kReturns) add(absl::StrCat("return_", name), DataType::kBool, 1);
  return specs;
}

absl::StatusOr<LlmRequest> ReadLlmRequest(const Request& request, const EngineInfo& engine,
                                          Speculation speculation) {
  LlmRequest read{.decode = {.sampling = engine.suggested_sampling, .speculation = speculation}};
  PARLEY_ASSIGN_OR_RETURN(read.op, ReadOp(request));
  const LlmOp op = read.op;
  const std::string_view op_name = kOpNames[static_cast<int>(op)];
  WarnOfUnused(request, read);
  if (request.start) PARLEY_RETURN_IF_ERROR(ReadSession(request, engine, read.session));
  if (const Parameter* value = Find(request, "candidate")) {
    PARLEY_ASSIGN_OR_RETURN(
        read.candidate,
        ParameterValue("candidate", *value).Integer(0, DecodeOptions::kMaxCandidates - 1));
  }

  const bool has_messages = request.FindInput("messages") != nullptr;
  if (request.FindInput("tools") != nullptr && (!has_messages || HasId(request))) {
    return Invalid("tools need the whole conversation: send messages, and no sequence_id");
  }
  if (!has_messages) {
    PARLEY_ASSIGN_OR_RETURN(read.content, ReadContent(request, engine));
  }
  const bool needs_content = (op == LlmOp::kGenerate && !has_messages) || op == LlmOp::kPrefill;
  if (needs_content && read.content.parts.empty()) {
    return Invalid("text_input is missing or empty, but the op ", op_name, " needs content");
  }
  if (!needs_content && op != LlmOp::kScore && !read.content.parts.empty()) {
    read.warnings.push_back(absl::StrCat("the op ", op_name, " takes no content, and ignored it"));
  }

  if (op == LlmOp::kGenerate || op == LlmOp::kDecode) {
    PARLEY_RETURN_IF_ERROR(ReadDecoding(request, read));
  } else if (op == LlmOp::kScore) {
    PARLEY_ASSIGN_OR_RETURN(const auto targets, Strings(request, "targets", Session::kMaxTargets));
    if (targets.empty()) return Invalid("the op score needs the input targets");
    for (const std::string_view target : targets) read.targets.emplace_back(std::string(target));
  } else if (op == LlmOp::kCheckpoint || op == LlmOp::kRewind) {
    const Parameter* label = Find(request, "label");
    if (label == nullptr) return Invalid("the op ", op_name, " needs the parameter label");
    read.label = ParameterValue("label", *label).Text();
  } else if (op == LlmOp::kClone) {
    PARLEY_RETURN_IF_ERROR(ReadSource(request).status());
  }
  if (has_messages) PARLEY_RETURN_IF_ERROR(ReadMessages(request, engine, read));
  return read;
}

Intent ReadIntent(const Request& request) {
  const LlmOp op = ReadOp(request).value_or(LlmOp::kStatus);
  if (op == LlmOp::kClone) return {.source = ReadSource(request).value_or(SequenceId())};
  return {.interrupts = op == LlmOp::kCancel};
}

}  // namespace parley::serving
