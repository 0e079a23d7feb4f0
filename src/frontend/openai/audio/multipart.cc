#include "frontend/openai/audio/multipart.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"

namespace parley::frontend::openai {
namespace {

constexpr size_t kNone = std::string_view::npos;

// A parameter of a header's value such as `form-data; name="file"`.
std::optional<std::string> FindParameter(std::string_view header, std::string_view wanted) {
  for (size_t at = header.find(';'); at != kNone; at = header.find(';', at)) {
    const size_t equals = header.find_first_of("=;", ++at);
    if (equals == kNone || header[equals] == ';') continue;
    const std::string_view name = absl::StripAsciiWhitespace(header.substr(at, equals - at));
    at = std::min(header.find_first_not_of(" \t", equals + 1), header.size());
    std::string value;
    if (header.substr(at).starts_with('"')) {
      for (++at; at < header.size() && header[at] != '"'; ++at) {
        if (header[at] == '\\' && at + 1 < header.size()) ++at;
        value += header[at];
      }
    } else {
      value = absl::StripAsciiWhitespace(header.substr(at, header.find(';', at) - at));
    }
    if (absl::EqualsIgnoreCase(name, wanted)) return value;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<MultipartParser> MultipartParser::Create(std::string_view content_type) {
  if (!absl::StartsWithIgnoreCase(content_type, "multipart/form-data")) {
    return Invalid("the Content-Type is ", Quote(content_type),
                   ", but must be multipart/form-data, as `curl -F file=@call.mp3` sends it");
  }
  const std::string boundary = FindParameter(content_type, "boundary").value_or("");
  if (boundary.empty() || boundary.size() > kMaxBoundaryBytes) {
    return Invalid("the Content-Type needs a boundary of 1 to ", kMaxBoundaryBytes,
                   " characters; let the library that makes the form set that header");
  }
  return MultipartParser(boundary);
}

MultipartParser::MultipartParser(std::string_view boundary)
    : delimiter_(absl::StrCat("\r\n--", boundary)) {}

absl::Status MultipartParser::Feed(std::string_view bytes, Sink& sink) {
  held_ += bytes;
  std::string_view rest = held_;
  for (size_t before = kNone; rest.size() != before && expect_ != Expect::kNothing;) {
    before = rest.size();
    PARLEY_RETURN_IF_ERROR(expect_ == Expect::kHeaders ? ReadHeaders(rest, sink)
                                                       : ReadToDelimiter(rest, sink));
  }
  held_.erase(0, expect_ == Expect::kNothing ? kNone : held_.size() - rest.size());
  return absl::OkStatus();
}

absl::Status MultipartParser::ReadToDelimiter(std::string_view& rest, Sink& sink) {
  // Unlike string_view::find, memmem takes linear time whatever the bytes are.
  const auto* found = static_cast<const char*>(
      memmem(rest.data(), rest.size(), delimiter_.data(), delimiter_.size()));
  const std::string_view content =
      rest.substr(0, found != nullptr ? found - rest.data()
                                      : rest.size() - std::min(rest.size(), delimiter_.size() - 1));
  rest.remove_prefix(content.size());
  if (expect_ == Expect::kPreamble) {
    preamble_bytes_ += content.size();
    if (preamble_bytes_ > kMaxHeadBytes) return Finish();
  } else if (!content.empty()) {
    PARLEY_RETURN_IF_ERROR(sink.OnBytes(content));
  }
  if (found != nullptr) {
    rest.remove_prefix(delimiter_.size());
    expect_ = Expect::kHeaders;
  }
  return absl::OkStatus();
}

absl::Status MultipartParser::ReadHeaders(std::string_view& rest, Sink& sink) {
  if (rest.starts_with("--")) {
    expect_ = Expect::kNothing;
    return absl::OkStatus();
  }
  constexpr std::string_view kBlankLine = "\r\n\r\n";
  const size_t end = rest.substr(0, kMaxHeadBytes).find(kBlankLine);
  if (end == kNone) {
    if (rest.size() < kMaxHeadBytes) return absl::OkStatus();
    return Invalid("a part of the form has more than ", kMaxHeadBytes,
                   " bytes of headers; end them with an empty line, and each line with CRLF");
  }
  const std::string_view head = rest.substr(0, end);
  if (!absl::StripAsciiWhitespace(head.substr(0, head.find("\r\n"))).empty()) {
    return Invalid("the form's boundary is not alone on its line; choose one that is in no part");
  }
  std::optional<std::string> name;
  for (const std::string_view line : absl::StrSplit(head, "\r\n")) {
    if (absl::StartsWithIgnoreCase(line, "content-disposition:")) {
      name = FindParameter(line, "name");
    }
  }
  if (!name) return Invalid("a part of the form has no name; give it one in Content-Disposition");
  rest.remove_prefix(end + kBlankLine.size());
  expect_ = Expect::kContent;
  return sink.OnPart(*std::move(name));
}

absl::Status MultipartParser::Finish() const {
  if (expect_ == Expect::kNothing) return absl::OkStatus();
  if (expect_ == Expect::kPreamble) {
    return Invalid("the body does not start with the boundary in its Content-Type; let the ",
                   "library that makes the form set that header");
  }
  return Invalid("the form ends before its closing boundary; send all of it, with CRLF line ends");
}

}  // namespace parley::frontend::openai
