// Which handler takes a request.
//
//   router.Add("POST", "/v2/models/{model}/echo", [](const Exchange& exchange) {
//     exchange->ReadBody([exchange](std::string body) { exchange->Respond({.body = body}); });
//   });
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "frontend/http/exchange.h"

namespace parley::frontend {

using Exchange = std::shared_ptr<HttpExchange>;

// Thread-safe once it is filled.
class Router {
 public:
  using Handler = std::function<void(const Exchange&)>;
  // Gives the JSON of an error, on one line.
  using ErrorFormat = std::function<std::string(const absl::Status&, int http_status)>;

  struct Route {
    std::string method;
    std::string pattern;
    Handler handler;
    Access access;
  };

  // In a pattern, {name} is any one segment; the pattern * is any path. The first route that fits
  // takes the request, and one for GET also takes HEAD. If no route has the path, {model} may also
  // be two segments, since clients do not escape the slash of a hub name.
  void Add(std::string method, std::string pattern, Handler handler, Access access = Access::kUse);

  // For the paths that start with `prefix`. The others' errors are {"error": MESSAGE}.
  void SetErrorFormat(std::string prefix, ErrorFormat format);

  // Sets the request's captures. If no route fits, `methods` lists those that the path has.
  const Route* Find(HttpRequest& request, std::string& methods) const;

  std::string FormatError(std::string_view path, const absl::Status& status, int http_status) const;

 private:
  std::vector<Route> routes_;
  std::vector<std::pair<std::string, ErrorFormat>> formats_;
};

}  // namespace parley::frontend
