#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace parley::frontend::openai {

// Takes a multipart/form-data body apart as it comes, cut anywhere. It holds back no more than one
// part's headers. Not thread-safe, and of no use after an error.
class MultipartParser {
 public:
  static constexpr size_t kMaxBoundaryBytes = 200;
  // The limit on a part's headers, and on the preamble.
  static constexpr size_t kMaxHeadBytes = 16 << 10;

  class Sink {
   public:
    virtual ~Sink() = default;
    virtual absl::Status OnPart(std::string name) = 0;
    // The next bytes of the latest part. Never empty.
    virtual absl::Status OnBytes(std::string_view bytes) = 0;
  };

  static absl::StatusOr<MultipartParser> Create(std::string_view content_type);

  absl::Status Feed(std::string_view bytes, Sink& sink);
  // Fails unless the last part has ended.
  absl::Status Finish() const;

 private:
  enum class Expect { kPreamble, kHeaders, kContent, kNothing };

  explicit MultipartParser(std::string_view boundary);

  // Each takes what it can from the front of `rest`.
  absl::Status ReadToDelimiter(std::string_view& rest, Sink& sink);
  absl::Status ReadHeaders(std::string_view& rest, Sink& sink);

  std::string delimiter_;
  Expect expect_ = Expect::kPreamble;
  // The first delimiter needs no line break of its own.
  std::string held_ = "\r\n";
  size_t preamble_bytes_ = 0;
};

}  // namespace parley::frontend::openai
