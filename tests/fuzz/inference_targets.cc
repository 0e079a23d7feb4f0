// Inference requests, from each protocol's bytes to what a model makes of them; and responses.
#include <grpcpp/support/byte_buffer.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "chat/prepare_chat.h"
#include "chat/tool_call_parser.h"
#include "codec.h"
#include "frontend/grpc/requests.h"
#include "frontend/kserve/compression.h"
#include "frontend/kserve/json_tensors.h"
#include "frontend/kserve/requests.h"
#include "frontend/openai/responses/read_request.h"
#include "frontend/openai/text/read_request.h"
#include "fuzz/fuzz.h"
#include "grpc_service.pb.h"
#include "json/limits.h"
#include "serving/models/speech/audio_input.h"
#include "serving/triton/infer.h"
#include "serving/triton/signatures.h"
#include "support/fake_clock.h"
#include "synthesis/clauses.h"

namespace parley::fuzz {
namespace {

namespace kserve = frontend::kserve;
namespace openai = frontend::openai;
using kserve::JsonDocument;
using kserve::JsonView;
using nlohmann::json;
using serving::DataType;
using serving::ModelSpec;
using Request = serving::InferRequest;
using serving::RequestKind;
using serving::Tensor;

constexpr size_t kMaxBytes = 1 << 20;

// It has only an EngineInfo, and spells every token alike.
struct IdleEngine final : Engine {
  const EngineInfo& info() const override { return facts; }
  absl::StatusOr<std::unique_ptr<Session>> OpenSession(SessionOptions) override {
    return absl::UnimplementedError("");
  }
  absl::StatusOr<std::vector<TokenId>> Tokenize(std::string_view) const override {
    return absl::UnimplementedError("");
  }
  std::string_view TokenBytes(TokenId) const override { return "\xC3"; }

  EngineInfo facts{.context_length = 100, .has_chat_template = true, .takes_images = true};
};

// Its requests are read, but never run.
struct IdleModel final : serving::Model {
  IdleModel(ModelSpec spec, RequestKind kind) : Model(std::move(spec), nullptr), kind(kind) {}
  serving::Capabilities capabilities() const override { return {kind, &recognizer, &engine}; }
  std::shared_ptr<serving::Sequence> NewSequence() override { return nullptr; }

  RequestKind kind;
  RecognizerInfo recognizer;
  IdleEngine engine;
};

// Has an input named after each type.
ModelSpec NumbersSpec() {
  ModelSpec spec{
      .name = "numbers", .max_batch_size = 4, .has_sequences = false, .decoupled = false};
  for (int number = 1; number <= static_cast<int>(DataType::kBf16); ++number) {
    const auto type = static_cast<DataType>(number);
    spec.inputs.push_back({std::string(serving::DataTypeName(type)), type, {-1}, true});
  }
  spec.outputs = spec.inputs;
  return spec;
}

struct Server {
  Server() {
    for (const auto& [spec, kind] :
         {std::pair(serving::LanguageSpec("language"), RequestKind::kGeneration),
          std::pair(serving::SpeechSpec("speech"), RequestKind::kRecognition),
          std::pair(serving::VoiceSpec("voice"), RequestKind::kConversation),
          std::pair(NumbersSpec(), RequestKind::kInference)}) {
      models.Replace(spec.name, {std::make_shared<IdleModel>(spec, kind)});
    }
  }

  // The language model, unless another has that name.
  serving::ModelHandle Find(std::string_view name) const {
    return models.Find(name, "").value_or(*models.Find("language", ""));
  }

  test::FakeClock clock;
  serving::Repository models;
  serving::SequenceTable sequences{{}, clock};
  serving::Tracer tracer{{}};
  serving::Dispatcher dispatcher{models, sequences, tracer, clock};
  serving::ModelControl control{{}, models};
  serving::SharedMemory memory{{.allowed = true}};  // with no region
  serving::Service service{"", models, dispatcher, sequences, control, memory, tracer};
};

const Server& TheServer() {
  static const Server server;
  return server;
}

bool Takes(serving::Generation& generation, const serving::Request& request) {
  if (generation.read_rest && !generation.read_rest(generation).ok()) return false;
  const EngineInfo engine{.has_chat_template = true,
                          .tool_format = static_cast<ToolFormat>(request.bytes % 3)};
  return !generation.chat ||
         PrepareChat(engine, *generation.chat, generation.session, generation.decode).ok();
}

bool Takes(serving::Recognition& recognition, const serving::Request& request) {
  serving::AudioInput audio(recognition.setup, 16000, kMaxBytes);
  const bool last = request.end || !serving::IsSet(request.sequence_id);
  if (!audio.Take(std::move(recognition.audio), last, recognition.finalize).ok()) return false;
  std::vector<float> samples;
  return audio.is_file() || audio.Read(samples).ok();  // files are the target "audio"
}

bool Takes(serving::VoiceInput& input, const serving::Request& request) {
  DecodeOptions options;
  return (!input.settings || input.settings->apply(options).ok()) && Takes(input.speech, request);
}

// What is written for JSON can be read again, and is then written the same.
void CheckJsonOf(const Tensor& tensor) {
  std::string first = R"({"data":[)";
  if (!kserve::AppendElements(tensor, first).ok()) return;
  const std::string text = first + "]}";
  const auto view = JsonDocument::ParseObject(text);
  Tensor again{.type = tensor.type, .shape = tensor.shape};
  Require(view.ok() && kserve::ReadElements(view->root()["data"], again).ok());
  Require(serving::CheckContents(again).ok());
  std::string second = R"({"data":[)";
  Require(kserve::AppendElements(again, second).ok() && first == second);
}

bool Takes(serving::Synthesis& body, const serving::Request& /*request*/) {
  Require(synthesis::SpeakableBytes(body.text) <= body.text.size());
  return true;
}

bool Takes(serving::Embedding& /*body*/, const serving::Request& /*request*/) { return true; }

bool Takes(serving::Inference& inference, const serving::Request& /*request*/) {
  std::ranges::for_each(inference.inputs, CheckJsonOf);
  return true;
}

bool ModelTakes(serving::Request request) {
  return request.defect.ok() &&
         std::visit([&](auto& body) { return Takes(body, request); }, request.body);
}

bool ModelTakes(const serving::Model& model, Request request) {
  return ModelTakes(serving::Translate(model, std::move(request)).request);
}

// Sets `beyond` for a number that plain JSON cannot hold.
json TreeOf(JsonView view, bool& beyond) {
  if (view.is(JsonView::Kind::kString)) return view.String();
  const bool is_list = view.is(JsonView::Kind::kList);
  if (!is_list && !view.is(JsonView::Kind::kObject)) {
    double number = 0;
    beyond |= absl::SimpleAtod(view.text(), &number) && !std::isfinite(number);
    return json::parse(view.text(), nullptr, false);
  }
  json tree = is_list ? json::array() : json::object();
  absl::Status status = view.ForEachItem([&](JsonView item) {
    tree.push_back(TreeOf(item, beyond));
    return absl::OkStatus();
  });
  status.Update(view.ForEachMember([&](const std::string& key, JsonView value) {
    tree[key] = TreeOf(value, beyond);
    return absl::OkStatus();
  }));
  Require(status.ok());
  return tree;
}

// Against nlohmann_json, which also takes a byte-order mark, any depth, and anything after a NUL.
bool ReadJson(std::string_view input) {
  const auto view = JsonDocument::ParseObject(input);
  const json theirs = json::parse(input, nullptr, false);
  if (!view.ok()) {
    Require(!theirs.is_object() || input.starts_with('\xEF') || input.find('\0') != input.npos ||
            std::ranges::count(input, '[') + std::ranges::count(input, '{') >
                static_cast<std::ptrdiff_t>(JsonLimits().depth));
    return false;
  }
  bool beyond = false;
  const json ours = TreeOf(view->root(), beyond);
  Require(beyond || (ours == theirs && json::parse(view->root().String()) == theirs));
  return true;
}

absl::StatusOr<serving::ClientId> OnlyClient() { return serving::ClientId(); }

bool ModelTakesMessage(const serving::ModelHandle& model, inference::ModelInferRequest& message,
                       const absl::Status& fault) {
  frontend::Echo echo;
  const auto route = [&](const Request&) { return model; };
  return ModelTakes(*model, frontend::DecodeMessage(message, fault, OnlyClient, route,
                                                    {TheServer().memory, kMaxBytes}, echo));
}

// A NUL parts the JSON from the binary data. The request's id names the model.
bool ReadInfer(std::string_view input) {
  const auto view = JsonDocument::ParseObject(TakeUntil(input, '\0'));
  if (!view.ok()) return false;
  inference::ModelInferRequest message;
  kserve::BinaryOutputs binary;
  const absl::Status fault = kserve::ReadInfer(view->root(), input, message, binary);
  return ModelTakesMessage(TheServer().Find(view->root()["id"].String()), message, fault);
}

bool ReadGenerate(std::string_view input) {
  const auto view = JsonDocument::ParseObject(input);
  if (!view.ok()) return false;
  const serving::ModelHandle model = TheServer().Find(view->root()["id"].String());
  inference::ModelInferRequest message;
  return ModelTakesMessage(model, message,
                           kserve::ReadGenerate(view->root(), model->spec(), message));
}

bool ReadBareBody(std::string_view input) {
  const serving::ModelHandle model = TheServer().Find("speech");
  inference::ModelInferRequest message;
  return ModelTakesMessage(model, message,
                           kserve::ReadBareBody(std::string(input), model->spec(), message));
}

bool ReadCompressed(std::string_view input) {
  constexpr size_t kLimit = 100'000;
  const auto plain = kserve::Inflate(input, kLimit);
  if (!plain.ok()) return false;
  Require(plain->size() <= kLimit);
  Require(kserve::Inflate(*kserve::Deflate(*plain, kserve::Coding::kGzip), kLimit) == plain);
  return true;
}

Request DecodeGrpc(const std::vector<std::string_view>& pieces, frontend::Echo& echo) {
  std::vector<grpc::Slice> slices;
  slices.reserve(pieces.size());
  for (const std::string_view piece : pieces) {
    slices.emplace_back(piece.data(), piece.size(), grpc::Slice::STATIC_SLICE);
  }
  grpc::ByteBuffer buffer(slices.data(), slices.size());
  return frontend::DecodeRequest(buffer, TheServer().service, "", OnlyClient, kMaxBytes, echo);
}

bool ReadGrpcRequest(std::string_view input) {
  // Only a large request is surveyed before it is parsed. A later field replaces this one.
  static const std::string padding = [] {
    inference::ModelInferRequest message;
    message.set_id(std::string(300'000, 'x'));
    return message.SerializeAsString() + std::string("\x1a\0", 2);
  }();
  std::vector<std::string_view> pieces = Pieces(input);
  if (pieces.size() % 4 == 0) pieces.insert(pieces.begin(), padding);
  frontend::Echo echo;
  const Request cut = DecodeGrpc(pieces, echo);
  Request whole = DecodeGrpc({input}, echo);
  Require(whole.defect.ok() == cut.defect.ok());
  if (!whole.defect.ok()) return false;
  Require(whole.id == cut.id && whole.outputs == cut.outputs &&
          std::ranges::equal(whole.inputs, cut.inputs, {}, &Tensor::data, &Tensor::data));
  return ModelTakes(*echo.model, std::move(whole));
}

// Reads every output in each way that a program may.
std::string Describe(const client::InferResult& result) {
  std::string text = absl::StrCat(result.ok(), result.final(), result.parameters().size());
  const auto add = [&](const auto& values) {
    if (values.ok()) text += absl::StrJoin(*values, ",");
  };
  for (const client::Output& output : result.outputs()) {
    absl::StrAppend(&text, output.name, output.datatype, output.bytes);
    add(result.Values<bool>(output.name));
    add(result.Values<int16_t>(output.name));
    add(result.Values<uint32_t>(output.name));
    add(result.Values<int64_t>(output.name));
    add(result.Values<float>(output.name));
    add(result.Values<double>(output.name));
    add(result.StringViews(output.name));
  }
  return text;
}

bool ReadResponse(std::string_view input) {
  using client::Buffer;
  namespace internal = client::internal;
  const internal::Message whole = {Buffer::Borrow(input.data(), input.size())};
  internal::Message cut;
  for (const auto piece : Pieces(input)) cut.push_back(Buffer::Borrow(piece.data(), piece.size()));
  const client::InferResult result = internal::DecodeResponse(whole, "");
  Require(Describe(result) == Describe(internal::DecodeResponse(cut, "")));
  const auto streamed = internal::DecodeStreamResponse(cut);
  if (streamed.ok()) Describe(streamed->result);
  return !result.outputs().empty() || (streamed.ok() && !streamed->result.outputs().empty());
}

template <openai::TextApi kApi>
bool ReadCompletion(std::string_view input) {
  auto read = openai::ReadTextRequest(kApi, input);
  if (!read.ok()) return false;
  Require(!read->requests.empty() && read->requests.size() == read->shape.prompts.size());
  return ModelTakes(std::move(read->requests.back()));
}

bool ReadResponseRequest(std::string_view input) {
  openai::ResponseStore store({}, Clock::System());
  auto read = openai::ReadResponseRequest(input, store, "");
  if (!read.ok()) return false;
  for (const openai::ItemPtr& item : read->items) Require(json::accept(item->json));
  return ModelTakes(std::move(read->request));
}

// The text, and then each call's name and arguments.
std::vector<std::string> SplitAnswer(const CallSyntax& syntax,
                                     const std::vector<std::string_view>& pieces) {
  ToolCallParser parser(syntax);
  std::vector<std::string> parts(1);
  for (const std::string_view piece : pieces) {
    parser.Feed(piece);
    parts[0] += parser.TakeText();
    for (const CallPiece& call : parser.TakeCalls()) {
      if (!call.name.empty()) parts.push_back(call.name);
      Require(call.index + 2 == std::ssize(parts));
      parts.back() += call.arguments;
    }
  }
  parser.Finish();
  parts[0] += parser.TakeText();
  return parts;
}

bool ReadAnswer(std::string_view input) {
  const bool tagged = input.find('<') != input.npos;
  const CallSyntax syntax{.format = tagged ? ToolFormat::kTagged : ToolFormat::kBareJson,
                          .names = {"get", "get_time"},
                          .after_text = tagged,
                          .parallel = input.size() % 4 != 0};
  const std::vector<std::string> parts = SplitAnswer(syntax, {input});
  Require(parts == SplitAnswer(syntax, Pieces(input)));
  Require(parts.size() > 1 || parts[0] == input);
  return parts.size() > 1;
}

}  // namespace

std::vector<Target> InferenceTargets() {
  return {{"rest",
           {{"json", ReadJson},
            {"infer", ReadInfer},
            {"generate", ReadGenerate},
            {"bare", ReadBareBody},
            {"compressed", ReadCompressed}}},
          {"grpc", {{"request", ReadGrpcRequest}, {"response", ReadResponse}}},
          {"chat",
           {{"chat", ReadCompletion<openai::TextApi::kChat>},
            {"completion", ReadCompletion<openai::TextApi::kPlain>},
            {"responses", ReadResponseRequest},
            {"answer", ReadAnswer}}}};
}

}  // namespace parley::fuzz
