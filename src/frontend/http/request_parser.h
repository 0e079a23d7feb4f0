#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "frontend/http/message.h"

namespace parley::frontend {

// Reads one HTTP/1 request from bytes that come in any pieces.
class RequestParser {
 public:
  static constexpr size_t kMaxHeadBytes = 32 << 10;

  RequestParser();
  ~RequestParser();

  // Removes from `input` what it can use. It stops at the end of the head, and at the end of the
  // body. A head that is too large is OUT_OF_RANGE.
  absl::Status Read(std::string_view& input);

  bool has_head() const;
  bool done() const;

  // The members below need has_head().
  HttpRequest& request();
  bool keeps_alive() const;
  bool takes_chunks() const;
  // What has come of the body, and has not been taken out.
  std::string& body();

 private:
  class Beast;
  std::unique_ptr<Beast> beast_;
};

}  // namespace parley::frontend
