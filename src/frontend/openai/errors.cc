#include "frontend/openai/errors.h"

#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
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

void AppendPayload(const absl::Status& status, std::string_view key, std::string& json) {
  if (const auto payload = status.GetPayload(key)) {
    AppendJsonString(std::string(*payload), json);
  } else {
    json += "null";
  }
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

std::string ErrorMembers(const absl::Status& status, int http_status) {
  std::string json = R"("message":)";
  AppendJsonString(status.message(), json);
  absl::StrAppend(&json, R"(,"type":")", TypeOf(http_status), R"(","param":)");
  AppendPayload(status, kBlamePayload, json);
  json += R"(,"code":)";
  AppendPayload(absl::IsUnauthenticated(status) ? WithCode(status, "invalid_api_key") : status,
                kCode, json);
  return json;
}

std::string ErrorJson(const absl::Status& status, int http_status) {
  return absl::StrCat(R"({"error":{)", ErrorMembers(status, http_status), "}}");
}

}  // namespace parley::frontend::openai
