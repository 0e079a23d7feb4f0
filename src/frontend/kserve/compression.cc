#include "frontend/kserve/compression.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "base/quote.h"

namespace parley::frontend::kserve {
namespace {

// What zlib's window bits say about the wrapping.
constexpr int kGzipBits = MAX_WBITS + 16;
constexpr int kEitherBits = MAX_WBITS + 32;
constexpr int kMemoryLevel = 8;

// Runs `step` on some of `input`, of which it drops what was used, and appends what comes out.
template <typename Step>
int Pump(z_stream& stream, std::string_view& input, std::string& output, Step step) {
  constexpr size_t kMostAtOnce = 1 << 30;  // zlib counts in 32 bits
  std::array<char, 32 << 10> buffer;       // NOLINT(*-member-init)
  const size_t offered = std::min(input.size(), kMostAtOnce);
  stream.next_in = reinterpret_cast<const Bytef*>(input.data());
  stream.avail_in = offered;
  stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
  stream.avail_out = buffer.size();
  const int result = step(&stream, offered == input.size() ? Z_FINISH : Z_NO_FLUSH);
  input.remove_prefix(offered - stream.avail_in);
  output.append(buffer.data(), buffer.size() - stream.avail_out);
  return result;
}

absl::Status NoMemory() { return absl::InternalError("zlib has run out of memory"); }

}  // namespace

absl::StatusOr<Coding> CodingNamed(std::string_view name) {
  const std::string plain = absl::AsciiStrToLower(absl::StripAsciiWhitespace(name));
  if (plain.empty() || plain == "identity") return Coding::kNone;
  if (plain == "gzip" || plain == "x-gzip") return Coding::kGzip;
  if (plain == "deflate") return Coding::kDeflate;
  return absl::UnimplementedError(
      absl::StrCat("the Content-Encoding ", Quote(name), " is not supported; use gzip or deflate"));
}

std::string_view CodingName(Coding coding) {
  return coding == Coding::kNone ? "identity" : coding == Coding::kGzip ? "gzip" : "deflate";
}

Coding PreferredCoding(std::string_view accepted) {
  Coding best = Coding::kNone;
  float best_weight = 0;
  for (const std::string_view item : absl::StrSplit(accepted, ',', absl::SkipWhitespace())) {
    const std::pair<std::string_view, std::string_view> halves = absl::StrSplit(item, ';');
    const absl::StatusOr<Coding> coding = CodingNamed(halves.first);
    const size_t equals = halves.second.find('=');
    float weight = 1;
    if (equals != std::string_view::npos &&
        !absl::SimpleAtof(halves.second.substr(equals + 1), &weight)) {
      continue;
    }
    if (coding.ok() && weight > best_weight) {
      best = *coding;
      best_weight = weight;
    }
  }
  return best;
}

absl::StatusOr<std::string> Inflate(std::string_view bytes, size_t max_bytes) {
  z_stream stream{};
  if (inflateInit2(&stream, kEitherBits) != Z_OK) return NoMemory();
  const absl::Cleanup end = [&] { inflateEnd(&stream); };
  std::string output;
  while (true) {
    const int result =
        Pump(stream, bytes, output, [](z_stream* each, int) { return inflate(each, Z_NO_FLUSH); });
    if (output.size() > max_bytes) {
      return absl::ResourceExhaustedError(absl::StrCat("the body inflates to more than ", max_bytes,
                                                       " bytes (--http-max-input-size)"));
    }
    if (result == Z_STREAM_END) {
      if (bytes.empty()) return output;
      inflateReset(&stream);  // gzip may have several members
    } else if (result != Z_OK) {
      return Invalid("the body is not compressed as its Content-Encoding says: ",
                     stream.msg != nullptr ? stream.msg : "it is cut short");
    }
  }
}

absl::StatusOr<std::string> Deflate(std::string_view bytes, Coding coding) {
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED,
                   coding == Coding::kGzip ? kGzipBits : MAX_WBITS, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    return NoMemory();
  }
  const absl::Cleanup end = [&] { deflateEnd(&stream); };
  std::string output;
  int result = Z_OK;
  while (result == Z_OK) result = Pump(stream, bytes, output, deflate);
  if (result == Z_STREAM_END) return output;
  return absl::InternalError(absl::StrCat("the response cannot be compressed: ", zError(result)));
}

}  // namespace parley::frontend::kserve
