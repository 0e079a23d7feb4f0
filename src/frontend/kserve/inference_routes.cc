// infer, generate and generate_stream.
#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "frontend/kserve/compression.h"
#include "frontend/kserve/json_tensors.h"
#include "frontend/kserve/requests.h"
#include "frontend/kserve/responses.h"
#include "frontend/kserve/routes.h"
#include "grpc_service.pb.h"
#include "serving/triton/signatures.h"

namespace parley::frontend::kserve {
namespace {

using serving::InferRequest;
using serving::InferResponse;
using serving::kLatticeOutput;
using serving::ModelHandle;

enum class Verb { kInfer, kGenerate, kGenerateStream };

constexpr size_t kMaxQuickBinaryBytes = 1 << 20;
constexpr size_t kMinCompressedBytes = 1 << 10;
constexpr int kContentTooLarge = 413;

// A lattice is not text, so it is not among the outputs that JSON gets by default.
absl::Status KeepLatticeOutOfJson(const serving::Model& model, const BinaryOutputs& binary,
                                  InferRequest& request) {
  if (model.capabilities().recognizer == nullptr || binary.Has(kLatticeOutput))
    return absl::OkStatus();
  if (std::ranges::count(request.outputs, kLatticeOutput) >
      std::ranges::count(request.deliveries, kLatticeOutput, &serving::Delivery::output)) {
    return Invalid(kLatticeOutput, " is not text; ask for it with the parameter binary_data");
  }
  if (!request.outputs.empty()) return absl::OkStatus();
  for (const serving::TensorSpec& output : model.spec().outputs) {
    if (output.listed && output.name != kLatticeOutput) request.outputs.push_back(output.name);
  }
  return absl::OkStatus();
}

// One request, from its body to its last response. Only one of its steps runs at a time, be it on
// the connection's thread or aside.
class Inference : public std::enable_shared_from_this<Inference> {
 public:
  Inference(Exchange exchange, Verb verb) : exchange_(std::move(exchange)), verb_(verb) {}

  void Start() {
    if (const absl::Status status = ReadHeaders(); !status.ok()) return exchange_->Fail(status);
    exchange_->ReadBody([self = shared_from_this()](std::string body) {
      const bool quick = self->IsQuick(body);
      self->exchange_->RunInOrder(
          quick, [self, body = std::move(body)]() mutable { return self->Read(std::move(body)); },
          std::bind_front(&Inference::Submit, self));
    });
  }

 private:
  absl::Status ReadHeaders() {
    const HttpRequest& http = exchange_->request();
    PARLEY_ASSIGN_OR_RETURN(request_coding_, CodingNamed(http.Header("content-encoding")));
    if (verb_ != Verb::kInfer) return absl::OkStatus();
    response_coding_ = PreferredCoding(http.Header("accept-encoding"));
    const std::string_view length = http.Header("inference-header-content-length");
    json_bytes_ = NumberIn<size_t>(length);
    if (json_bytes_ || length.empty()) return absl::OkStatus();
    return Invalid("the header Inference-Header-Content-Length is ", Quote(length),
                   ", but must be the number of bytes of the JSON");
  }

  bool IsQuick(std::string_view body) const {
    const std::string_view json = body.substr(0, json_bytes_.value_or(body.size()));
    return request_coding_ == Coding::kNone && body.size() <= kMaxQuickBinaryBytes &&
           json.size() <= kMaxQuickJsonBytes && !absl::StrContains(json, "shared_memory_region");
  }

  // A request that is only malformed in its contents is returned with its `defect`.
  absl::StatusOr<InferRequest> Read(std::string body) {
    const size_t max_bytes = exchange_->site().limits.max_body_bytes;
    if (request_coding_ != Coding::kNone) {
      PARLEY_ASSIGN_OR_RETURN(body, Inflate(body, max_bytes));
    }
    inference::ModelInferRequest message;
    const absl::Status fault = ReadMessage(std::move(body), message);
    const auto identify = [&http = exchange_->request()] {
      return serving::ClientId::From([&](const char* name) { return http.Header(name); },
                                     http.connection);
    };
    const auto route = [&](const InferRequest& request) {
      return exchange_->Route(name(), version(), request);
    };
    InferRequest request = DecodeMessage(
        message, fault, identify, route,
        {exchange_->service().shared_memory, max_bytes, "--http-max-input-size"}, echo_);
    if (echo_.model == nullptr) return request.defect;
    request.defect.Update(KeepLatticeOutOfJson(*echo_.model, binary_, request));
    request.unary = verb_ != Verb::kGenerateStream;
    return request;
  }

  absl::Status ReadMessage(std::string body, inference::ModelInferRequest& message) {
    if (json_bytes_ == 0) {
      binary_.others = true;
      PARLEY_ASSIGN_OR_RETURN(const ModelHandle model, FindNamedModel());
      return ReadBareBody(std::move(body), model->spec(), message);
    }
    const std::string_view bytes = body;
    const size_t split = json_bytes_.value_or(bytes.size());
    if (split > bytes.size()) {
      return Invalid("the header Inference-Header-Content-Length is ", split,
                     ", but the body has only ", bytes.size(), " bytes");
    }
    PARLEY_ASSIGN_OR_RETURN(const auto document, JsonDocument::ParseObject(bytes.substr(0, split)));
    const JsonView json = document.root();
    if (verb_ == Verb::kInfer) return ReadInfer(json, bytes.substr(split), message, binary_);
    PARLEY_ASSIGN_OR_RETURN(const ModelHandle model, FindNamedModel());
    return ReadGenerate(json, model->spec(), message);
  }

  // The model whose inputs the body names. An unloaded model still takes the requests of its open
  // sequences.
  absl::StatusOr<ModelHandle> FindNamedModel() const {
    const serving::Repository& models = exchange_->service().models;
    auto current = models.Find(name(), version());
    if (current.ok()) return current;
    const auto former = models.FindFormer(name(), version());
    return former.empty() ? current : former.front();
  }

  void Submit(absl::StatusOr<InferRequest> request) {
    if (!request.ok()) {
      const bool too_large = absl::IsResourceExhausted(request.status());
      return exchange_->Fail(request.status(), too_large ? kContentTooLarge : 0);
    }
    exchange_->Infer(echo_.model, *std::move(request),
                     std::bind_front(&Inference::OnResponse, shared_from_this()));
  }

  void OnResponse(InferResponse response) {
    if (!response.status.ok()) return exchange_->Fail(response.status);
    const auto self = shared_from_this();
    const bool quick = IsQuick(response);
    const bool last = response.final;
    exchange_->RunInOrder(
        quick, [self, response = std::move(response)] { return self->Write(response); },
        std::bind_front(&Inference::Send, self, last));
  }

  bool IsQuick(const InferResponse& response) const {
    size_t copied = 0;
    size_t converted = 0;
    for (const serving::Tensor& tensor : response.outputs) {
      const bool as_it_is = response_coding_ == Coding::kNone && binary_.Has(tensor.name);
      (as_it_is ? copied : converted) += tensor.data.size();
    }
    return copied <= kMaxQuickBinaryBytes && converted <= kMaxQuickJsonBytes / 2;
  }

  absl::StatusOr<HttpResponse> Write(const InferResponse& response) const {
    if (verb_ == Verb::kGenerateStream && response.outputs.empty()) return HttpResponse();
    if (verb_ != Verb::kInfer) return WriteGenerate(echo_, response);
    PARLEY_ASSIGN_OR_RETURN(HttpResponse http, WriteInfer(echo_, binary_, response));
    if (response_coding_ != Coding::kNone && http.body.size() >= kMinCompressedBytes) {
      PARLEY_ASSIGN_OR_RETURN(http.body, Deflate(http.body, response_coding_));
      http.headers.emplace_back("Content-Encoding", CodingName(response_coding_));
    }
    return http;
  }

  void Send(bool last, absl::StatusOr<HttpResponse> http) {
    if (!http.ok()) return exchange_->Fail(http.status());
    if (verb_ != Verb::kGenerateStream) return exchange_->Respond(*std::move(http));
    if (!http->body.empty()) exchange_->SendEvent(http->body);
    if (last) exchange_->EndStream();
  }

  std::string_view name() const { return exchange_->request().Capture("model"); }
  std::string_view version() const { return exchange_->request().Capture("version"); }

  const Exchange exchange_;
  const Verb verb_;
  Coding request_coding_ = Coding::kNone;
  Coding response_coding_ = Coding::kNone;
  std::optional<size_t> json_bytes_;
  Echo echo_;
  BinaryOutputs binary_;
};

}  // namespace

void AddInferenceRoutes(Router& router) {
  for (const std::string model : kModelPaths) {
    const auto add = [&](const char* path, Verb verb) {
      router.Add("POST", model + path, [verb](const Exchange& exchange) {
        std::make_shared<Inference>(exchange, verb)->Start();
      });
    };
    add("/infer", Verb::kInfer);
    add("/generate", Verb::kGenerate);
    add("/generate_stream", Verb::kGenerateStream);
  }
}

}  // namespace parley::frontend::kserve
