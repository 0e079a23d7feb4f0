#include "frontend/console/routes.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "frontend/console/assets.h"

namespace parley::frontend {
namespace {

// With Trusted Types and no policy, the browser itself refuses to read a string as markup.
constexpr const char* kContentSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; media-src blob:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

void Serve(const Asset& asset, HttpExchange& exchange) {
  const bool unchanged =
      absl::StrContains(exchange.request().Header("if-none-match"), asset.digest);
  exchange.Respond({.status = unchanged ? 304 : 200,
                    .content_type = std::string(asset.content_type),
                    .headers = {{"Cache-Control", "no-cache"},
                                {"Content-Security-Policy", kContentSecurityPolicy},
                                {"ETag", absl::StrCat("\"", asset.digest, "\"")}},
                    .body = std::string(unchanged ? "" : asset.bytes)});
}

}  // namespace

void AddConsoleRoutes(Router& router) {
  for (const Asset& asset : ConsoleAssets()) {
    router.Add(
        "GET", asset.name == "index.html" ? "/" : absl::StrCat("/console/", asset.name),
        [&asset](const Exchange& exchange) { Serve(asset, *exchange); }, Access::kAnyone);
  }
  AddStreamRoute(router);
  AddFileRoute(router);
  AddExportRoute(router);
}

}  // namespace parley::frontend
