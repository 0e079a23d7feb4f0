#include "frontend/http/router.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "json/text.h"

namespace parley::frontend {
namespace {

// The captures, if the segments fit.
std::optional<Fields> Match(std::string_view pattern, const std::vector<std::string>& segments,
                            bool hub_name) {
  Fields captures;
  if (pattern == "*") return captures;
  auto segment = segments.begin();
  for (const std::string_view part : absl::StrSplit(pattern, '/', absl::SkipEmpty())) {
    if (segment == segments.end()) return std::nullopt;
    if (part.starts_with('{')) {
      captures.emplace_back(part.substr(1, part.size() - 2), *segment);
      if (hub_name && part == "{model}") {
        if (++segment == segments.end()) return std::nullopt;
        absl::StrAppend(&captures.back().second, "/", *segment);
      }
    } else if (part != *segment) {
      return std::nullopt;
    }
    ++segment;
  }
  return segment == segments.end() ? std::optional(std::move(captures)) : std::nullopt;
}

}  // namespace

void Router::Add(std::string method, std::string pattern, Handler handler, Access access) {
  routes_.push_back({std::move(method), std::move(pattern), std::move(handler), access});
}

void Router::SetErrorFormat(std::string prefix, ErrorFormat format) {
  formats_.emplace_back(std::move(prefix), std::move(format));
}

const Router::Route* Router::Find(HttpRequest& request, std::string& methods) const {
  std::vector<std::string> segments;
  for (const std::string_view segment : absl::StrSplit(request.path, '/', absl::SkipEmpty())) {
    segments.push_back(PercentDecode(segment));
  }
  for (const bool hub_name : {false, true}) {
    for (const Route& route : routes_) {
      std::optional<Fields> captures = Match(route.pattern, segments, hub_name);
      if (!captures) continue;
      if (route.method == request.method || (route.method == "GET" && request.method == "HEAD")) {
        request.captures = *std::move(captures);
        return &route;
      }
      absl::StrAppend(&methods, methods.empty() ? "" : ", ", route.method);
    }
    if (!methods.empty()) break;
  }
  return nullptr;
}

std::string Router::FormatError(std::string_view path, const absl::Status& status,
                                int http_status) const {
  for (const auto& [prefix, format] : formats_) {
    if (path.starts_with(prefix)) return format(status, http_status);
  }
  return absl::StrCat(R"({"error":)", JsonString(status.message()), "}");
}

}  // namespace parley::frontend
