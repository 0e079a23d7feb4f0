// The inputs and parameters of a language model.
#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "json/text.h"
#include "serving/chat/answers.h"
#include "serving/chat/media_markers.h"
#include "serving/chat/sampling.h"
#include "serving/parameter_value.h"
#include "serving/triton/signatures.h"
#include "serving/triton/translators.h"

namespace parley::serving {
namespace {

using Op = Generation::Op;

// In the order of Op.
constexpr std::array<std::string_view, 9> kOpNames = {
    "generate", "prefill", "decode", "score", "checkpoint", "rewind", "clone", "cancel", "status"};
constexpr auto kOwnParameters = std::to_array<std::string_view>(
    {"op", "label", "from", "candidate", "system", "template", "template_variables",
     "special_tokens", "markers", "call_required", "parallel_calls", "allowed_tools", "sampler",
     "reasoning_effort", "continue_final_message"});
constexpr std::array kReturns = {"finish_reason", "cumulative_logprob", "logprobs",
                                 "num_input_tokens", "num_output_tokens"};

bool Has(const InferRequest& request, std::string_view input) {
  return FindTensor(request.inputs, input) != nullptr;
}

std::optional<ParameterValue> Find(const InferRequest& request, std::string_view name) {
  for (const auto& [key, value] : request.parameters) {
    if (key == name) return ParameterValue(key, value);
  }
  return std::nullopt;
}

absl::StatusOr<std::vector<std::string_view>> Strings(const InferRequest& request,
                                                      std::string_view name, int64_t most) {
  std::vector<std::string_view> strings;
  const Tensor* input = FindTensor(request.inputs, name);
  if (input == nullptr) return strings;
  if (input->shape[0] > most) {
    return Invalid("input ", name, " has ", input->shape[0], " elements; the limit is ", most);
  }
  for (std::string_view data = input->data; const auto element = TakeBytesElement(data);) {
    strings.push_back(*element);
  }
  return strings;
}

std::optional<bool> OneBool(const InferRequest& request, std::string_view name) {
  const Tensor* input = FindTensor(request.inputs, name);
  return input == nullptr ? std::nullopt : std::optional(input->data[0] != 0);
}

// Leaves `flag` as it is if the request has no such parameter.
absl::Status ReadFlag(const InferRequest& request, std::string_view name, bool& flag) {
  if (const auto value = Find(request, name)) {
    PARLEY_ASSIGN_OR_RETURN(flag, value->Bool());
  }
  return absl::OkStatus();
}

absl::StatusOr<Op> ReadOp(const InferRequest& request) {
  const auto value = Find(request, "op");
  if (!value) {
    const bool opens_or_ends = IsSet(request.sequence_id) && (request.start || request.end);
    return opens_or_ends && request.inputs.empty() ? Op::kStatus : Op::kGenerate;
  }
  const auto* name = std::ranges::find(kOpNames, value->Text());
  if (name == kOpNames.end()) return value->Refuse("one of " + absl::StrJoin(kOpNames, ", "));
  const auto op = static_cast<Op>(name - kOpNames.begin());
  if (!IsSet(request.sequence_id) && op != Op::kGenerate && op != Op::kPrefill &&
      op != Op::kScore && op != Op::kStatus) {
    return Invalid("the op ", *name, " acts on a session, so it needs a sequence_id");
  }
  return op;
}

absl::StatusOr<SequenceId> ReadSource(const InferRequest& request) {
  if (!request.start) return Invalid("the op clone must be a session's first request");
  const auto value = Find(request, "from");
  const Parameter* from = value ? &value->raw() : nullptr;
  if (const auto* number = std::get_if<int64_t>(from)) return static_cast<uint64_t>(*number);
  if (const auto* text = std::get_if<std::string>(from)) return *text;
  return Invalid("the op clone needs the parameter from: a sequence id, as an int64 or a string");
}

absl::Status ReadSession(const InferRequest& request, const EngineInfo& engine,
                         SessionOptions& session) {
  session.chat_template =
      (IsSet(request.sequence_id) && engine.has_chat_template) || Has(request, "messages");
  PARLEY_RETURN_IF_ERROR(ReadFlag(request, "template", session.chat_template));
  PARLEY_RETURN_IF_ERROR(ReadFlag(request, "special_tokens", session.parse_special_tokens));
  if (const auto value = Find(request, "template_variables"))
    session.template_variables = value->Text();
  PARLEY_RETURN_IF_ERROR(
      ReadFlag(request, "continue_final_message", session.continue_final_message));
  if (const auto value = Find(request, "reasoning_effort"))
    session.reasoning_effort = value->Text();
  if (const auto value = Find(request, "sampler")) session.sampler = value->Text();
  if (const auto value = Find(request, "system"))
    session.messages.push_back({"system", value->Text()});
  return absl::OkStatus();
}

absl::StatusOr<Content> ReadContent(const InferRequest& request, const EngineInfo& engine) {
  PARLEY_ASSIGN_OR_RETURN(const auto images, Strings(request, "image", Session::kMaxMedia));
  PARLEY_ASSIGN_OR_RETURN(const auto audio, Strings(request, "audio", Session::kMaxMedia));
  const std::string_view text = StringInput(request, "text_input").value_or("");
  bool markers = true;
  PARLEY_RETURN_IF_ERROR(ReadFlag(request, "markers", markers));
  PARLEY_ASSIGN_OR_RETURN(Content content,
                          PlaceMedia(markers ? text : "", {images.begin(), images.end()},
                                     {audio.begin(), audio.end()}, engine));
  if (!markers && !text.empty()) content.parts.push_back(Part::Text(std::string(text)));
  if (const Tensor* ids = FindTensor(request.inputs, "input_ids");
      ids != nullptr && !ids->data.empty()) {
    std::vector<TokenId> tokens(ids->shape[0]);
    std::memcpy(tokens.data(), ids->data.data(), ids->data.size());
    content.parts.push_back(Part::Tokens(std::move(tokens)));
  }
  return content;
}

absl::Status ReadChat(const InferRequest& request, Generation& read) {
  if (!request.start || read.op == Op::kClone || Has(request, "text_input") ||
      Has(request, "input_ids")) {
    return Invalid(
        "messages begin a conversation: send them on a first request, with no other text and not "
        "to clone");
  }
  Chat& chat = read.chat.emplace();
  PARLEY_ASSIGN_OR_RETURN(const auto images, Strings(request, "image", Session::kMaxMedia));
  PARLEY_ASSIGN_OR_RETURN(const auto audio, Strings(request, "audio", Session::kMaxMedia));
  PARLEY_RETURN_IF_ERROR(ReadFlag(request, "call_required", chat.call_required));
  PARLEY_RETURN_IF_ERROR(ReadFlag(request, "parallel_calls", chat.parallel_calls));
  if (const auto value = Find(request, "allowed_tools")) {
    PARLEY_ASSIGN_OR_RETURN(chat.allowed_tools,
                            value->Json(ParseJsonStrings, "a JSON list of names"));
  }
  PARLEY_ASSIGN_OR_RETURN(
      chat.turns, ParseMessages(StringInput(request, "messages").value_or(""), images, audio));
  if (const auto tools = StringInput(request, "tools")) {
    PARLEY_ASSIGN_OR_RETURN(chat.tools, ParseTools(*tools));
  }
  return absl::OkStatus();
}

absl::Status ReadDecoding(const InferRequest& request, const Engine& engine, Generation& read,
                          LanguageOutputs& outputs) {
  const bool stream = OneBool(request, "stream").value_or(false);
  const bool exclude = OneBool(request, "exclude_input_in_output").value_or(stream);
  if (stream && !exclude) {
    return Invalid("exclude_input_in_output is false, but a stream never repeats the input");
  }
  read.stream = stream && !request.unary;
  if (!exclude && read.op == Op::kGenerate && !read.content.parts.empty()) {
    outputs.echo = absl::StrCat(StringInput(request, "text_input").value_or(""),
                                Detokenize(engine, read.content.parts.back().tokens));
  }
  for (const char* name : kReturns) {
    if (request.outputs.empty() && OneBool(request, absl::StrCat("return_", name)) == true) {
      outputs.wanted.emplace_back(name);
    }
  }
  // vLLM's clients expect Python's word.
  if (OneBool(request, "return_finish_reason") == true) outputs.unfinished = "None";

  DecodeOptions& decode = read.decode;
  decode.sampling = engine.info().suggested_sampling;
  if (!IsSet(request.sequence_id) && !read.session.chat_template) {
    decode.max_tokens = kCompletionTokens;
  }
  decode.score_context = outputs.Wants("prompt_logprobs");
  const auto json = StringInput(request, "sampling_parameters");
  PARLEY_RETURN_IF_ERROR(json ? ReadSamplingJson(*json, "sampling_parameters", decode)
                              : ReadSamplingParameters(request.parameters, decode));
  outputs.with_scores = decode.log_probabilities.has_value();
  if (outputs.Wants("cumulative_logprob") || outputs.Wants("token_logprobs")) {
    decode.log_probabilities = decode.log_probabilities.value_or(0);
  }
  return absl::OkStatus();
}

void WarnOfUnused(const InferRequest& request, std::vector<std::string>& warnings) {
  const bool has_json = Has(request, "sampling_parameters");
  for (const auto& [name, value] : request.parameters) {
    if (std::ranges::count(kOwnParameters, name) > 0) continue;
    if (IsSamplingKey(name) && !has_json) continue;
    if (warnings.size() == kMaxParameterWarnings) break;
    warnings.push_back(absl::StrCat(
        "the parameter ", Quote(name),
        IsSamplingKey(name) ? " yields to sampling_parameters" : " is unknown and had no effect"));
  }
}

// Reads everything but the op and the source.
absl::Status ReadRest(const InferRequest& request, const Engine& engine, Generation& read,
                      LanguageOutputs& outputs) {
  const Op op = read.op;
  const std::string_view op_name = kOpNames[static_cast<int>(op)];
  outputs.wanted = request.outputs;
  if (request.outputs.empty())
    outputs.wanted = {"text_output", "finish_reason", "scores", "RESULT"};
  outputs.reasoning_if_any = request.outputs.empty();
  WarnOfUnused(request, outputs.warnings);
  if (request.start) PARLEY_RETURN_IF_ERROR(ReadSession(request, engine.info(), read.session));
  if (const auto value = Find(request, "candidate")) {
    PARLEY_ASSIGN_OR_RETURN(read.candidate, value->Integer(0, DecodeOptions::kMaxCandidates - 1));
  }

  const bool has_messages = Has(request, "messages");
  if (Has(request, "tools") && (!has_messages || IsSet(request.sequence_id))) {
    return Invalid("tools need the whole conversation: send messages, and no sequence_id");
  }
  if (has_messages) {
    PARLEY_RETURN_IF_ERROR(ReadChat(request, read));
    if (request.outputs.empty() && read.chat->may_call()) outputs.wanted.emplace_back("tool_calls");
  } else {
    PARLEY_ASSIGN_OR_RETURN(read.content, ReadContent(request, engine.info()));
  }
  const bool needs_content = (op == Op::kGenerate && !has_messages) || op == Op::kPrefill;
  if (needs_content && read.content.parts.empty()) {
    return Invalid("text_input is missing or empty, but the op ", op_name, " needs content");
  }
  if (!needs_content && op != Op::kScore && !read.content.parts.empty()) {
    outputs.warnings.push_back(
        absl::StrCat("the op ", op_name, " takes no content, and ignored it"));
  }

  if (op == Op::kGenerate || op == Op::kDecode) return ReadDecoding(request, engine, read, outputs);
  if (op == Op::kScore) {
    PARLEY_ASSIGN_OR_RETURN(const auto targets, Strings(request, "targets", Session::kMaxTargets));
    if (targets.empty()) return Invalid("the op score needs the input targets");
    for (const std::string_view target : targets) read.targets.emplace_back(std::string(target));
  } else if (op == Op::kCheckpoint || op == Op::kRewind) {
    const auto label = Find(request, "label");
    if (!label) return Invalid("the op ", op_name, " needs the parameter label");
    read.label = label->Text();
  }
  return absl::OkStatus();
}

}  // namespace

ModelSpec LanguageSpec(std::string name) {
  ModelSpec spec{.name = std::move(name),
                 .backend = "llm",
                 .outputs = {{"text_output", DataType::kBytes, {-1}},
                             {"finish_reason", DataType::kBytes, {-1}},
                             {"scores", DataType::kFp32, {-1}},
                             {"RESULT", DataType::kBytes, {1}},
                             {"logprobs", DataType::kBytes, {-1}},
                             {"cumulative_logprob", DataType::kFp32, {-1}},
                             {"num_input_tokens", DataType::kUint32, {1}},
                             {"num_output_tokens", DataType::kUint32, {-1}},
                             {"num_cached_tokens", DataType::kUint32, {1}},
                             {"tool_calls", DataType::kBytes, {-1}},
                             {"token_logprobs", DataType::kBytes, {-1}},
                             {"prompt_logprobs", DataType::kBytes, {1}},
                             {"reasoning", DataType::kBytes, {-1}}}};
  const auto add = [&](std::string input, DataType type, int64_t size) {
    spec.inputs.push_back({std::move(input), type, {size}, /*optional=*/true});
  };
  for (const char* input : {"text_input", "sampling_parameters", "messages", "tools"}) {
    add(input, DataType::kBytes, 1);
  }
  add("input_ids", DataType::kInt32, -1);
  for (const char* input : {"image", "audio", "targets"}) add(input, DataType::kBytes, -1);
  for (const char* input : {"stream", "exclude_input_in_output"}) add(input, DataType::kBool, 1);
  for (const char* output : kReturns) add(absl::StrCat("return_", output), DataType::kBool, 1);
  return spec;
}

// Messages can take long to parse, and a session's requests must still be submitted in order. So
// only what the sequence table needs is read now.
absl::StatusOr<OutputWriter> TranslateLanguage(const Engine& engine, InferRequest request,
                                               Generation& generation) {
  PARLEY_ASSIGN_OR_RETURN(generation.op, ReadOp(request));
  if (generation.op == Op::kClone) {
    PARLEY_ASSIGN_OR_RETURN(generation.source, ReadSource(request));
  }
  const auto outputs = std::make_shared<LanguageOutputs>();
  generation.read_rest = [&engine, request = std::move(request), outputs](Generation& rest) {
    return ReadRest(request, engine, rest, *outputs);
  };
  return [&engine, outputs](Response& response) {
    return outputs->Write(engine, std::get<GenerationEvent>(response.event));
  };
}

}  // namespace parley::serving
