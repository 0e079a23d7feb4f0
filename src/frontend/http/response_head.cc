#include "frontend/http/response_head.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace parley::frontend {
namespace {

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

std::string ResponseHead(const HttpResponse& response) {
  std::string head =
      absl::StrCat("HTTP/1.1 ", response.status, " ", Reason(response.status), "\r\n");
  if (!response.content_type.empty()) AppendHeader("Content-Type", response.content_type, head);
  for (const auto& [name, value] : response.headers) AppendHeader(name, value, head);
  const auto sets_sniffing = [](const auto& field) {
    return field.first == "X-Content-Type-Options";
  };
  // A browser must not take a transcript for a page.
  if (std::ranges::none_of(response.headers, sets_sniffing)) {
    head += "X-Content-Type-Options: nosniff\r\n";
  }
  return head + "\r\n";
}

}  // namespace parley::frontend
