#include "frontend/http/message.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "base/quote.h"

namespace parley::frontend {
namespace {

std::string_view First(const Fields& fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &Fields::value_type::first);
  return found == fields.end() ? std::string_view() : found->second;
}

std::string FormDecode(std::string_view text) {
  return PercentDecode(absl::StrReplaceAll(text, {{"+", " "}}));
}

std::string_view Reason(int status) {
  using Row = std::pair<int, std::string_view>;
  static constexpr auto kReasons = std::to_array<Row>({{200, "OK"},
                                                       {204, "No Content"},
                                                       {304, "Not Modified"},
                                                       {400, "Bad Request"},
                                                       {401, "Unauthorized"},
                                                       {403, "Forbidden"},
                                                       {404, "Not Found"},
                                                       {405, "Method Not Allowed"},
                                                       {408, "Request Timeout"},
                                                       {413, "Content Too Large"},
                                                       {415, "Unsupported Media Type"},
                                                       {426, "Upgrade Required"},
                                                       {429, "Too Many Requests"},
                                                       {431, "Request Header Fields Too Large"},
                                                       {500, "Internal Server Error"},
                                                       {501, "Not Implemented"},
                                                       {503, "Service Unavailable"}});
  const auto found = std::ranges::find(kReasons, status, &Row::first);
  return found == kReasons.end() ? "Other" : found->second;
}

void AppendHeader(std::string_view name, std::string value, std::string& head) {
  std::ranges::replace_if(value, absl::ascii_iscntrl, ' ');
  absl::StrAppend(&head, name, ": ", value, "\r\n");
}

}  // namespace

std::string_view HttpRequest::Header(std::string_view lower_case_name) const {
  return First(headers, lower_case_name);
}

std::string_view HttpRequest::Query(std::string_view name) const { return First(query, name); }

std::string_view HttpRequest::Capture(std::string_view name) const { return First(captures, name); }

std::string HttpRequest::Summary() const {
  return path.empty() ? "" : absl::StrCat(method, " ", PercentDecode(path));
}

int HttpStatusOf(const absl::Status& status) {
  using enum absl::StatusCode;
  switch (status.code()) {
    case kOk:
      return 200;
    case kInvalidArgument:
    case kFailedPrecondition:
    case kOutOfRange:
    case kAlreadyExists:
      return 400;
    case kUnauthenticated:
      return 401;
    case kPermissionDenied:
      return 403;
    case kNotFound:
      return 404;
    case kResourceExhausted:
      return 429;
    case kCancelled:
      return 499;
    case kUnimplemented:
      return 501;
    case kUnavailable:
      return 503;
    case kDeadlineExceeded:
      return 504;
    default:
      return 500;
  }
}

absl::Status ReadTarget(std::string_view target, HttpRequest& request) {
  // A proxy may send the whole URL.
  if (target.starts_with("http://") || target.starts_with("https://")) {
    const size_t path = target.find_first_of("/?", target.find("//") + 2);
    target = path == std::string_view::npos || target[path] == '?' ? "/" : target.substr(path);
  }
  if (!target.starts_with('/')) {
    return Invalid("the request's path ", Quote(target), " must start with /");
  }
  using Halves = std::pair<std::string_view, std::string_view>;
  const auto [path, query] = Halves(absl::StrSplit(target, absl::MaxSplits('?', 1)));
  request.path = path;
  for (const std::string_view item : absl::StrSplit(query, '&', absl::SkipEmpty())) {
    const auto [name, value] = Halves(absl::StrSplit(item, absl::MaxSplits('=', 1)));
    request.query.emplace_back(FormDecode(name), FormDecode(value));
  }
  return absl::OkStatus();
}

std::string ResponseHead(const HttpResponse& response) {
  std::string head =
      absl::StrCat("HTTP/1.1 ", response.status, " ", Reason(response.status), "\r\n");
  if (!response.content_type.empty()) AppendHeader("Content-Type", response.content_type, head);
  for (const auto& [name, value] : response.headers) AppendHeader(name, value, head);
  // A browser must not take a transcript for a page.
  return head + "X-Content-Type-Options: nosniff\r\n\r\n";
}

std::string PercentDecode(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view digits = text.substr(at + 1, 2);
    int byte = 0;
    if (text[at] == '%' && digits.size() == 2 &&
        std::ranges::all_of(digits, absl::ascii_isxdigit) && absl::SimpleHexAtoi(digits, &byte)) {
      decoded += static_cast<char>(byte);
      at += 2;
    } else {
      decoded += text[at];
    }
  }
  return decoded;
}

}  // namespace parley::frontend
