#include "frontend/openai/responses/routes.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "frontend/openai/responses/create.h"
#include "json/text.h"

namespace parley::frontend::openai {
namespace {

constexpr size_t kMaxPageItems = 100;

// Each of these gives the body of the answer about one stored response.
using Query = absl::StatusOr<std::string> (*)(ResponseStore&, const HttpExchange&);

absl::Status Refuse(const HttpRequest& request, std::string_view key, std::string_view expected) {
  return Blame(key, Invalid(key, " is ", Quote(request.Query(key)), ", but must be ", expected));
}

absl::StatusOr<std::string> Retrieve(ResponseStore& store, const HttpExchange& exchange) {
  const HttpRequest& request = exchange.request();
  if (request.Query("stream") == "true") {
    return Refuse(request, "stream", "false, since no response runs in the background");
  }
  PARLEY_ASSIGN_OR_RETURN(const auto response, store.Find(exchange.owner(), request.Capture("id")));
  return response->json;
}

absl::StatusOr<std::string> Delete(ResponseStore& store, const HttpExchange& exchange) {
  const std::string_view id = exchange.request().Capture("id");
  PARLEY_RETURN_IF_ERROR(store.Delete(exchange.owner(), id));
  return absl::StrCat(R"({"id":)", JsonString(id), R"(,"object":"response","deleted":true})");
}

absl::StatusOr<std::string> ListInput(ResponseStore& store, const HttpExchange& exchange) {
  const HttpRequest& request = exchange.request();
  size_t limit = 20;
  if (const std::string_view given = request.Query("limit");
      !given.empty() && (!absl::SimpleAtoi(given, &limit) || limit < 1 || limit > kMaxPageItems)) {
    return Refuse(request, "limit", absl::StrCat("from 1 to ", kMaxPageItems));
  }
  const std::string_view order = request.Query("order");
  if (!order.empty() && order != "asc" && order != "desc") {
    return Refuse(request, "order", "asc or desc");
  }
  PARLEY_ASSIGN_OR_RETURN(const auto response, store.Find(exchange.owner(), request.Capture("id")));
  std::vector<ItemPtr> all(response->items.begin(), response->items.begin() + response->inputs);
  if (order != "asc") std::ranges::reverse(all);
  std::span<const ItemPtr> rest = all;
  if (const std::string_view after = request.Query("after"); !after.empty()) {
    const auto last = std::ranges::find(rest, after, &Item::id);
    if (last == rest.end()) return Refuse(request, "after", "the id of one of the input items");
    rest = {last + 1, rest.end()};
  }
  const std::span<const ItemPtr> page = rest.first(std::min(limit, rest.size()));
  const auto append = [](std::string* list, const ItemPtr& item) { *list += item->json; };
  return absl::StrCat(R"({"object":"list","data":[)", absl::StrJoin(page, ",", append),
                      R"(],"first_id":)", JsonString(page.empty() ? "" : page.front()->id),
                      R"(,"last_id":)", JsonString(page.empty() ? "" : page.back()->id),
                      R"(,"has_more":)", page.size() < rest.size() ? "true" : "false", "}");
}

void Ask(const std::shared_ptr<ResponseStore>& store, Query query, const Exchange& exchange) {
  exchange->RunAside([=] { return query(*store, *exchange); },
                     [exchange](absl::StatusOr<std::string> body) {
                       body.ok() ? exchange->Respond({.body = *std::move(body)})
                                 : exchange->Fail(body.status());
                     });
}

}  // namespace

void AddResponseRoutes(Router& router, const StoreLimits& limits) {
  const auto store = std::make_shared<ResponseStore>(limits, Clock::System());
  router.Add("POST", "/v1/responses", std::bind_front(CreateResponse, store));
  router.Add("GET", "/v1/responses/{id}", std::bind_front(Ask, store, Retrieve));
  router.Add("DELETE", "/v1/responses/{id}", std::bind_front(Ask, store, Delete));
  router.Add("GET", "/v1/responses/{id}/input_items", std::bind_front(Ask, store, ListInput));

  const auto lack = [&](const char* path, const char* message) {
    router.Add("POST", path,
               [message](const Exchange& exchange) { exchange->Fail(Invalid(message)); });
  };
  lack("/v1/responses/{id}/cancel",
       "no response runs in the background; close its connection to cancel it");
  lack("/v1/responses/compact", "compaction is not supported; set truncation to auto");
  lack("/v1/responses/input_tokens", "tokens are not counted ahead; read a response's usage");
  lack("/v1/conversations", "conversations are not supported; use previous_response_id");
}

}  // namespace parley::frontend::openai
