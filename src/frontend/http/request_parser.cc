#include "frontend/http/request_parser.h"

#include <boost/beast/http/basic_parser.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"

namespace parley::frontend {

namespace http = boost::beast::http;

class RequestParser::Beast final : public http::basic_parser<true> {
 public:
  Beast() {
    header_limit(kMaxHeadBytes);
    body_limit(boost::none);
  }

  HttpRequest request;
  int version = 11;
  std::string body;
  absl::Status defect;

 private:
  using Error = boost::beast::error_code;
  using Text = boost::beast::string_view;
  using Length = boost::optional<uint64_t>;

  void on_request_impl(http::verb, Text method, Text target, int number, Error&) override {
    request.method = method;
    version = number;
    defect = ReadTarget(target, request);
  }

  void on_field_impl(http::field, Text name, Text value, Error&) override {
    request.headers.emplace_back(absl::AsciiStrToLower(std::string_view(name)), value);
  }

  void on_header_impl(Error&) override {
    if (chunked()) return;
    request.content_length = content_length().value_or(0);
    if (!request.Header("transfer-encoding").empty()) {
      defect = Invalid("the only Transfer-Encoding is chunked");
    }
  }

  size_t on_body_impl(Text piece, Error&) override {
    body += piece;
    return piece.size();
  }

  size_t on_chunk_body_impl(uint64_t, Text piece, Error& error) override {
    return on_body_impl(piece, error);
  }

  void on_response_impl(int, Text, int, Error&) override {}
  void on_trailer_field_impl(http::field, Text, Text, Error&) override {}
  void on_body_init_impl(const Length&, Error&) override {}
  void on_chunk_header_impl(uint64_t, Text, Error&) override {}
  void on_finish_impl(Error&) override {}
};

RequestParser::RequestParser() : beast_(std::make_unique<Beast>()) {}
RequestParser::~RequestParser() = default;

absl::Status RequestParser::Read(std::string_view& input) {
  const bool had_head = has_head();
  // Some clients end a body with a line break that they do not count.
  while (!beast_->got_some() && (input.starts_with('\r') || input.starts_with('\n'))) {
    input.remove_prefix(1);
  }
  while (!input.empty() && !done() && has_head() == had_head) {
    boost::beast::error_code error;
    const size_t used = beast_->put(boost::asio::const_buffer(input.data(), input.size()), error);
    input.remove_prefix(used);
    const bool waits = error == http::error::need_more;
    if (error == http::error::header_limit || (waits && input.size() > kMaxHeadBytes)) {
      return absl::OutOfRangeError(absl::StrCat("the request's headers have more than ",
                                                kMaxHeadBytes, " bytes; send less"));
    }
    if (error && !waits) return Invalid("the request is not HTTP/1.1: ", error.message());
    PARLEY_RETURN_IF_ERROR(beast_->defect);
    if (waits) break;
  }
  return absl::OkStatus();
}

bool RequestParser::has_head() const { return beast_->is_header_done(); }
bool RequestParser::done() const { return beast_->is_done(); }
HttpRequest& RequestParser::request() { return beast_->request; }
bool RequestParser::keeps_alive() const { return beast_->keep_alive(); }
bool RequestParser::takes_chunks() const { return beast_->version >= 11; }
std::string& RequestParser::body() { return beast_->body; }

}  // namespace parley::frontend
