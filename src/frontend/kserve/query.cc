#include "frontend/kserve/query.h"

#include <utility>

#include "base/errors.h"
#include "base/utf8.h"
#include "frontend/kserve/routes.h"

namespace parley::frontend::kserve {

void Query::operator()(const Exchange& exchange) const {
  const auto report = [exchange](const absl::Status& status) {
    if (!status.ok()) exchange->Fail(status);
  };
  if (exchange->request().method != "POST") return report(Run(exchange, ""));
  exchange->ReadBody([this, exchange, report](std::string body) {
    // The index reads the repositories' folders.
    if (body.size() <= kMaxQuickJsonBytes && method_ != "RepositoryIndex") {
      return report(Run(exchange, body));
    }
    // A copy, since the work may outlast the router when the server stops.
    exchange->RunAside(
        [query = *this, exchange, body = std::move(body)] { return query.Run(exchange, body); },
        report);
  });
}

absl::Status Query::Run(const Exchange& exchange, std::string_view body) const {
  for (const auto& [name, segment] : exchange->request().captures) {
    if (!IsUtf8(segment)) return Invalid("the ", name, " in the path is not UTF-8");
  }
  if (body.size() > kMaxQueryBytes && method_ != "RepositoryModelLoad") {
    return Invalid("the body has more than ", kMaxQueryBytes, " bytes");
  }
  PARLEY_ASSIGN_OR_RETURN(const auto json, JsonDocument::ParseObject(body.empty() ? "{}" : body));
  PARLEY_ASSIGN_OR_RETURN(const std::string request, read_(exchange->request(), json.root()));
  AnswerQuery(method_, request, exchange->service(),
              [write = write_, exchange](const Body& answer) {
                exchange->Post([exchange, text = answer.ok() ? write(*answer) : answer]() mutable {
                  if (!text.ok()) return exchange->Fail(text.status());
                  exchange->Respond({.body = *std::move(text)});
                });
              });
  return absl::OkStatus();
}

}  // namespace parley::frontend::kserve
