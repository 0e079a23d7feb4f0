// Embeddings of texts.
#include <algorithm>
#include <array>
#include <charconv>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/escaping.h"
#include "base/status_macros.h"
#include "frontend/common/models.h"
#include "frontend/openai/field.h"
#include "frontend/openai/routes.h"
#include "frontend/openai/text/read_request.h"
#include "json/text.h"

namespace parley::frontend::openai {
namespace {

using serving::Embedding;

constexpr int kMaxInt = std::numeric_limits<int>::max();
// A larger body or answer is read or written on a worker.
constexpr size_t kMaxQuickBytes = 16 << 10;
constexpr auto kKeys = std::to_array<std::string_view>(
    {"model", "input", "encoding_format", "dimensions", "truncate_prompt_tokens", "user"});

struct EmbeddingRequest {
  std::string model;
  bool base64 = false;
  serving::Request request;
};

absl::StatusOr<Embedding::Input> ReadInput(const Field& field) {
  PARLEY_ASSIGN_OR_RETURN(Prompt prompt, ReadPrompt(field));
  if (prompt.tokens.empty()) return std::move(prompt.text);
  return std::move(prompt.tokens);
}

absl::Status ReadInputs(const Field& all, std::vector<Embedding::Input>& inputs) {
  const bool several = all.is_list() && all.size() > 0 && !all.json()[0].is_number();
  const size_t count = several ? all.size() : 1;
  if (count > Embedding::kMaxInputs) {
    return all.Fault(
        absl::StrCat("is past the limit of ", Embedding::kMaxInputs, " texts; send fewer at once"));
  }
  for (size_t i = 0; i < count; ++i) {
    PARLEY_ASSIGN_OR_RETURN(inputs.emplace_back(), ReadInput(several ? all.Item(i) : all));
  }
  return absl::OkStatus();
}

absl::StatusOr<EmbeddingRequest> ReadRequest(std::string_view text) {
  PARLEY_ASSIGN_OR_RETURN(const Json json, ParseJsonObject(text, "the body"));
  const Field body(&json, Field::Api::kText);
  for (const auto& item : json.items()) {
    if (item.value().is_null() || std::ranges::count(kKeys, item.key()) > 0) continue;
    return Unsupported(item.key());
  }
  PARLEY_RETURN_IF_ERROR(body["model"].CheckText());
  const Field format = body["encoding_format"];
  PARLEY_RETURN_IF_ERROR(format.Expect(
      !format.given() || format.text() == "float" || format.text() == "base64", "float or base64"));
  Embedding embedding;
  PARLEY_RETURN_IF_ERROR(body["dimensions"].Read(1, kMaxInt, embedding.dimensions));
  // As in vLLM, -1 stands for the model's limit.
  PARLEY_RETURN_IF_ERROR(body["truncate_prompt_tokens"].Read(-1, kMaxInt, embedding.truncate_to));
  if (embedding.truncate_to < 0) embedding.truncate_to = kMaxInt;
  PARLEY_RETURN_IF_ERROR(ReadInputs(body["input"], embedding.inputs));
  return EmbeddingRequest{.model = std::string(body["model"].text()),
                          .base64 = format.text() == "base64",
                          .request = {.bytes = text.size(), .body = std::move(embedding)}};
}

// Either form gives the client the very same floats.
std::string VectorJson(const std::vector<float>& vector, bool base64) {
  if (base64) {
    const std::string_view bytes(reinterpret_cast<const char*>(vector.data()),
                                 vector.size() * sizeof(float));
    return absl::StrCat("\"", absl::Base64Escape(bytes), "\"");
  }
  std::string json = "[";
  std::array<char, 32> digits{};
  for (const float value : vector) {
    if (json.size() > 1) json += ',';
    json.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  }
  return json + "]";
}

absl::StatusOr<std::string> AnswerJson(const serving::Embeddings& embeddings,
                                       std::string_view model, bool base64) {
  size_t index = 0;
  const std::string list = JsonObjects(embeddings.vectors, [&](const std::vector<float>& vector) {
    return absl::StrCat(R"("object":"embedding","index":)", index++, R"(,"embedding":)",
                        VectorJson(vector, base64));
  });
  return absl::StrCat(R"({"object":"list","data":)", list, R"(,"model":)", JsonString(model),
                      R"(,"usage":{"prompt_tokens":)", embeddings.tokens, R"(,"total_tokens":)",
                      embeddings.tokens, "}}");
}

void Respond(const Exchange& exchange, const std::string& model, bool base64,
             serving::Response response) {
  if (absl::IsOutOfRange(response.status)) {
    return exchange->Fail(WithCode(response.status, "context_length_exceeded"));
  }
  if (!response.status.ok()) return exchange->Fail(response.status);
  auto& all = std::get<serving::Embeddings>(response.event);
  const bool quick = all.vectors.size() * all.vectors[0].size() * sizeof(float) <= kMaxQuickBytes;
  exchange->RunInOrder(
      quick, [all = std::move(all), model, base64] { return AnswerJson(all, model, base64); },
      [exchange](absl::StatusOr<std::string> body) {
        body.ok() ? exchange->Respond({.body = *std::move(body)}) : exchange->Fail(body.status());
      });
}

void Begin(const Exchange& exchange, absl::StatusOr<EmbeddingRequest> read) {
  if (!read.ok()) return exchange->Fail(read.status());
  const auto model = FindModel(exchange->site(), serving::RequestKind::kEmbedding, read->model);
  if (!model.ok()) return exchange->Fail(ModelError(model.status()));
  exchange->Submit(*model, std::move(read->request),
                   std::bind_front(Respond, exchange, (*model)->spec().name, read->base64));
}

}  // namespace

void AddEmbeddingRoute(Router& router) {
  router.Add("POST", "/v1/embeddings", [](const Exchange& exchange) {
    exchange->ReadBody([exchange](std::string body) {
      const bool quick = body.size() <= kMaxQuickBytes;
      exchange->RunInOrder(
          quick, [body = std::move(body)] { return ReadRequest(body); },
          std::bind_front(Begin, exchange));
    });
  });
}

}  // namespace parley::frontend::openai
