#include "frontend/openai/errors.h"

#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "base/quote.h"
#include "json/text.h"

namespace parley::frontend::openai {
namespace {

constexpr std::string_view kCode = "parley/openai-code";

std::string_view TypeOf(int http_status) {
  if (http_status == 401) return "authentication_error";
  if (http_status == 403) return "permission_error";
  if (http_status == 429) return "rate_limit_error";
  return http_status >= 500 ? "server_error" : "invalid_request_error";
}

std::string PayloadJson(const absl::Status& status, std::string_view key) {
  const auto payload = status.GetPayload(key);
  return payload ? JsonString(std::string(*payload)) : "null";
}

}  // namespace

absl::Status WithCode(absl::Status status, std::string_view code) {
  status.SetPayload(kCode, absl::Cord(code));
  return status;
}

absl::Status ModelError(absl::Status status) {
  if (absl::IsNotFound(status)) status = WithCode(std::move(status), "model_not_found");
  return Blame("model", std::move(status));
}

absl::Status Unsupported(std::string_view key, std::string_view remedy) {
  return WithCode(Blame(Shorten(key, 100),
                        Invalid("the field ", Quote(key), " is not supported here; ", remedy)),
                  "unsupported_parameter");
}

absl::Status GenerationError(absl::Status status, std::string_view content_param,
                             std::string_view constraint_param) {
  std::string param = BlamedField(status);
  if (param == "content") param = content_param;
  if (param == "constraint") param = constraint_param;
  if (param == "template_variables") param = "chat_template_kwargs";
  if (absl::IsOutOfRange(status)) status = WithCode(std::move(status), "context_length_exceeded");
  status.ErasePayload(kBlamePayload);
  return param.empty() ? status : Blame(param, status);
}

std::string ErrorMembers(const absl::Status& status, int http_status) {
  const std::string code =
      absl::IsUnauthenticated(status) ? R"("invalid_api_key")" : PayloadJson(status, kCode);
  return absl::StrCat(R"("message":)", JsonString(status.message()), R"(,"type":")",
                      TypeOf(http_status), R"(","param":)", PayloadJson(status, kBlamePayload),
                      R"(,"code":)", code);
}

std::string ErrorJson(const absl::Status& status, int http_status) {
  return absl::StrCat(R"({"error":{)", ErrorMembers(status, http_status), "}}");
}

}  // namespace parley::frontend::openai
