#include "media/encoding_check.h"

#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "media/probe.h"
#include "media/wav_header.h"

namespace parley::media {
namespace {

using enum PcmEncoding;

constexpr size_t kWindowBytes = kSyncProbeBytes;
constexpr std::string_view kConvert = "convert it, or declare its encoding";
constexpr int kMaxWindows = 1024;
constexpr int kMaxVariedWindows = 64;
// Silence, steady tones and audio that once had 8 bits have fewer values, and prove nothing.
constexpr size_t kLeastDistinctSamples = 400;

// The two bytes of a window's 16-bit values. Each value counts once, so that clipping and periodic
// signals weigh no more than the rest.
struct BytePairs {
  explicit BytePairs(std::string_view window) {
    std::bitset<1 << 16> seen;
    for (size_t at = 0; at + 1 < window.size(); at += 2) {
      uint16_t value = 0;
      std::memcpy(&value, &window[at], sizeof(value));
      if (seen[value]) continue;
      seen[value] = true;
      low += window[at];
      high += window[at + 1];
    }
  }

  std::string low;
  std::string high;
};

using Histogram = std::array<double, 16>;

// The share of the bytes that has each value of the upper four bits.
Histogram HistogramOf(std::string_view bytes) {
  Histogram shares{};
  for (const uint8_t byte : bytes) shares[byte >> 4] += 1.0 / bytes.size();
  return shares;
}

bool IsUniform(std::string_view bytes) {
  return std::ranges::all_of(HistogramOf(bytes), [](double x) { return x > 0.03 && x < 0.1; });
}

// As the upper bytes of speech in 16 bits are.
bool IsNearZero(std::string_view bytes) {
  const Histogram shares = HistogramOf(bytes);
  return shares[0] + shares[1] + shares[14] + shares[15] > 0.9 && shares[0] > 0.1 &&
         shares[15] > 0.1;
}

// Pearson's, over the length of `b`.
double Correlation(std::span<const float> a, std::span<const float> b) {
  double sum_a = 0, sum_b = 0, aa = 0, bb = 0, ab = 0;
  for (size_t i = 0; i < b.size(); ++i) {
    const double x = a[i], y = b[i];
    sum_a += x, sum_b += y, aa += x * x, bb += y * y, ab += x * y;
  }
  const double n = b.size();
  const double spread = (n * aa - sum_a * sum_a) * (n * bb - sum_b * sum_b);
  return spread > 0 ? (n * ab - sum_a * sum_b) / std::sqrt(spread) : 0;
}

// How alike each sample is to the next of its channel.
double Smoothness(std::span<const float> samples, size_t channels = 1) {
  return Correlation(samples, samples.subspan(channels));
}

// Empty if one is not finite.
std::vector<float> Decode(PcmEncoding encoding, std::string_view bytes) {
  std::vector<float> samples;
  if (!AppendSamples(encoding, bytes, 1 / kFullScale, samples).ok()) samples.clear();
  return samples;
}

// The magnitudes that audio has as floats, within ±1 or in the 16-bit range.
bool IsAudible(float sample) { return std::abs(sample) > 0x1p-64F && std::abs(sample) < 0x1p16F; }

// Whether most floats that straddle two of the window's would be audible too.
bool IsAudibleWhenShifted(std::string_view window) {
  int balance = 0;
  for (size_t at = 2; at + sizeof(float) <= window.size(); at += sizeof(float)) {
    float sample = 0;
    std::memcpy(&sample, &window[at], sizeof(sample));
    if (sample != 0) balance += IsAudible(sample) ? 1 : -2;
  }
  return balance > 0;
}

// Above 0 if the samples shrink where they change sign, as a square wave's do not.
double DipAtCrossings(std::span<const float> samples, size_t channels) {
  std::vector<float> crossings;
  std::vector<float> exponents;
  for (size_t i = channels; i < samples.size(); ++i) {
    if (samples[i] == 0) continue;
    crossings.push_back(std::signbit(samples[i]) != std::signbit(samples[i - channels]));
    exponents.push_back(std::ilogb(samples[i]));
  }
  return -Correlation(crossings, exponents);
}

// Integers that are read as floats have wild exponents, unless they are a square wave at half the
// full scale. The last tests rule that out.
bool IsFloatAudio(std::string_view window, const PcmFormat& declared) {
  const std::vector<float> samples = Decode(kF32, window);
  constexpr size_t kLeastOfEachSign = kMaxChannels;  // so that there is more than one frame
  std::bitset<256> exponents;
  size_t positive = 0;
  size_t negative = 0;
  for (const float sample : samples) {
    if (sample == 0) continue;
    if (!IsAudible(sample)) return false;
    ++(sample > 0 ? positive : negative);
    if (sample > 0) exponents[std::bit_cast<uint32_t>(sample) >> 23] = true;
  }
  if (std::min(positive, negative) < kLeastOfEachSign) return false;
  if (exponents.count() < 4 || Smoothness(samples, declared.channels) < 0.3) return false;
  const double dip = DipAtCrossings(samples, declared.channels);
  if (declared.encoding != kS32) return dip > 0.08 && !IsAudibleWhenShifted(window);
  return dip > 0.2 && std::ranges::all_of(samples, [](float x) { return std::abs(x) <= 1; });
}

// The two bytes of a true 16-bit sample are unrelated. Two 8-bit samples in a row are alike.
std::optional<PcmEncoding> FindByteEncoding(const BytePairs& pairs) {
  std::bitset<256> highs;
  for (const uint8_t byte : pairs.high) highs[byte] = true;
  const Histogram low = HistogramOf(pairs.low);
  const Histogram high = HistogramOf(pairs.high);
  double distance = 0;
  for (size_t i = 0; i < low.size(); ++i) distance += std::abs(low[i] - high[i]);
  if (highs.count() < 32 || distance > 0.25) return std::nullopt;
  std::optional<PcmEncoding> found;
  double best = 0.6;
  for (const PcmEncoding encoding : {kMulaw, kAlaw, kU8}) {
    const double alike = Correlation(Decode(encoding, pairs.low), Decode(encoding, pairs.high));
    if (alike <= best) continue;
    best = alike;
    found = encoding;
  }
  return found;
}

bool IsWhiteNoise(std::string_view window, const BytePairs& pairs) {
  return IsUniform(pairs.low) && IsUniform(pairs.high) &&
         std::abs(Smoothness(Decode(kS16, window))) < 0.2;
}

}  // namespace

absl::Status EncodingCheck::Add(std::string_view bytes, bool flush) {
  while (!done_) {
    const std::string_view taken = bytes.substr(0, kWindowBytes - window_.size());
    window_ += taken;
    bytes.remove_prefix(taken.size());
    const bool full = window_.size() == kWindowBytes;
    if (!head_checked_) {
      head_checked_ = window_.size() >= ProbeBytesNeeded(window_);
      if (head_checked_ || flush) CheckHead();
    }
    if (!done_ && (full || flush)) CheckSamples();
    if (!full) break;
    window_.clear();
    done_ |= ++windows_ == kMaxWindows || varied_windows_ >= kMaxVariedWindows;
  }
  if (done_) std::string().swap(window_);
  return failure_;
}

void EncodingCheck::CheckHead() {
  if (window_.size() >= WavHeaderParser::kSignatureBytes &&
      WavHeaderParser::MayStartWith(window_)) {
    done_ = true;
  } else if (const std::string format = ProbeFormatName(window_); !format.empty()) {
    Refuse(absl::StrCat("is ", format), "decode it first, or send it as a file");
  }
}

void EncodingCheck::CheckSamples() {
  const PcmEncoding declared = declared_.encoding;
  const size_t width = FrameBytes({declared});
  // Other bytes that are read as floats soon give one that is not finite, which is an error.
  done_ = declared == kF32 || declared == kF64;
  if (done_) return;
  if (IsFloatAudio(window_, declared_)) return Refuse("looks like pcm_f32le (floats)", kConvert);
  const BytePairs pairs(window_);
  if (pairs.low.size() < kLeastDistinctSamples) return;
  ++varied_windows_;
  all_noise_ = all_noise_.value_or(true) && IsWhiteNoise(window_, pairs);

  std::string_view found;
  if (IsNearZero(pairs.high) && (width == 2 || (width == 1 && IsUniform(pairs.low) &&
                                                Smoothness(Decode(kS16, window_)) > 0.5))) {
    found = EncodingName(kS16);
  } else if (width == 2 && IsNearZero(pairs.low) && IsUniform(pairs.high)) {
    found = "pcm_s16be";
  } else if (const auto bytewise = width <= 2 ? FindByteEncoding(pairs) : std::nullopt) {
    // The 8-bit encodings are too alike to overrule one with another.
    found = EncodingName(width == 1 ? declared : *bytewise);
  }
  done_ = !found.empty();
  if (done_ && found != EncodingName(declared))
    Refuse(absl::StrCat("looks like ", found), kConvert);
}

// Short enough for the reason of a WebSocket's close frame.
void EncodingCheck::Refuse(std::string_view finding, std::string_view remedy) {
  done_ = true;
  failure_ = Invalid("the audio ", finding, ", not ", EncodingName(declared_.encoding),
                     " samples; ", remedy);
}

std::optional<std::string> EncodingCheck::warning() const {
  if (!all_noise_.value_or(false)) return std::nullopt;
  return absl::StrCat("as ", EncodingName(declared_.encoding),
                      " the audio is full-scale noise; if it is compressed, decode it first");
}

}  // namespace parley::media
