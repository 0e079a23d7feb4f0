#include "text/tokenizer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/errors.h"
#include "base/status_macros.h"
#include "text/handles.h"

namespace parley::text {
namespace {

template <typename T>
std::span<const T> Elements(ParleySlice slice) {
  return {static_cast<const T*>(slice.data), slice.size};
}

template <typename T>
std::optional<T> Setting(double value) {
  if (std::isnan(value)) return std::nullopt;
  return static_cast<T>(std::clamp(value, -1e9, 1e9));
}

bool InsideCharacter(std::string_view text, size_t offset) {
  return offset < text.size() && (static_cast<unsigned char>(text[offset]) & 0xC0U) == 0x80;
}

absl::StatusOr<Encoding> EncodeRanges(const ParleyTokenizer* tokenizer, std::string_view text,
                                      std::span<const ControlRange> controls, size_t from,
                                      bool at_start) {
  PARLEY_RETURN_IF_ERROR(CheckSize("the text", text.size(), kMaxTextBytes));
  std::vector<ParleyRange> ranges;
  ranges.reserve(controls.size());
  for (const ControlRange& control : controls) {
    // Clamped, so that an offset that is out of range cannot wrap around to a valid one.
    ranges.push_back({static_cast<uint32_t>(std::min(control.begin, kMaxTextBytes + 1)),
                      static_cast<uint32_t>(std::min(control.end, kMaxTextBytes + 1)),
                      static_cast<uint32_t>(control.id)});
  }
  Output out;
  PARLEY_RETURN_IF_ERROR(out.Check(parley_tokenizer_encode(
      tokenizer, SliceOf(text), {ranges.data(), ranges.size()}, from, at_start, out.get())));
  Encoding encoding;
  for (const ParleyRange& token : out.array<ParleyRange>()) {
    encoding.ids.push_back(static_cast<TokenId>(token.id));
    encoding.ends.push_back(token.end);
  }
  return encoding;
}

}  // namespace

absl::Status CheckSize(std::string_view what, size_t bytes, size_t limit) {
  if (bytes <= limit) return absl::OkStatus();
  return Invalid(what, " has ", bytes, " bytes; shorten it to ", limit, " or fewer");
}

size_t CommonPrefix(const Prompt& a, const Prompt& b) {
  size_t same = std::ranges::mismatch(a.text, b.text).in1 - a.text.begin();
  const auto [in_a, in_b] = std::ranges::mismatch(a.controls, b.controls);
  if (in_a != a.controls.end()) same = std::min(same, in_a->begin);
  if (in_b != b.controls.end()) same = std::min(same, in_b->begin);
  for (const ControlRange& control : std::span(a.controls.begin(), in_a)) {
    if (control.begin < same && same < control.end) same = control.begin;
  }
  while (same > 0 && (InsideCharacter(a.text, same) || InsideCharacter(b.text, same))) --same;
  return same;
}

absl::StatusOr<std::shared_ptr<const Tokenizer>> Tokenizer::Load(
    const std::filesystem::path& folder) {
  ParleyTokenizer* loaded = nullptr;
  Output out;
  PARLEY_RETURN_IF_ERROR(
      out.Check(parley_tokenizer_load(SliceOf(folder.native()), &loaded, out.get())));
  std::shared_ptr<Tokenizer> self(new Tokenizer);
  self->handle_ = std::make_unique<Handle>();
  self->handle_->tokenizer.reset(loaded);

  const ParleyVocabulary vocabulary = parley_tokenizer_vocabulary(loaded);
  const auto copy = [](auto from, auto& to) { to.assign(from.begin(), from.end()); };
  copy(Elements<char>(vocabulary.bytes), self->bytes_);
  copy(Elements<uint32_t>(vocabulary.offsets), self->offsets_);
  copy(Elements<bool>(vocabulary.is_control), self->is_control_);
  copy(Elements<TokenId>(vocabulary.start_ids), self->start_ids_);
  copy(Elements<TokenId>(vocabulary.end_ids), self->end_ids_);
  if (vocabulary.bos_id >= 0) self->bos_id_ = vocabulary.bos_id;
  self->sampler_defaults_ = {.do_sample = Setting<bool>(vocabulary.do_sample),
                             .temperature = Setting<float>(vocabulary.temperature),
                             .top_k = Setting<int>(vocabulary.top_k),
                             .top_p = Setting<float>(vocabulary.top_p),
                             .min_p = Setting<float>(vocabulary.min_p),
                             .repetition_penalty = Setting<float>(vocabulary.repetition_penalty)};
  return self;
}

Tokenizer::~Tokenizer() = default;

absl::StatusOr<std::vector<TokenId>> Tokenizer::Encode(std::string_view text, bool at_start) const {
  PARLEY_ASSIGN_OR_RETURN(Encoding encoding,
                          EncodeRanges(handle_->tokenizer.get(), text, {}, 0, at_start));
  if (at_start) encoding.ids.insert(encoding.ids.begin(), start_ids_.begin(), start_ids_.end());
  return std::move(encoding.ids);
}

absl::StatusOr<Encoding> Tokenizer::Encode(const Prompt& prompt, size_t from) const {
  return EncodeRanges(handle_->tokenizer.get(), prompt.text, prompt.controls, from, from == 0);
}

absl::StatusOr<std::vector<TokenId>> Tokenizer::EncodeWhole(std::string_view text) const {
  PARLEY_RETURN_IF_ERROR(CheckSize("the text", text.size(), kMaxTextBytes));
  Output out;
  PARLEY_RETURN_IF_ERROR(
      out.Check(parley_tokenizer_encode_whole(handle_->tokenizer.get(), SliceOf(text), out.get())));
  return out.array<TokenId>();
}

absl::StatusOr<Prompt> Tokenizer::ParseControls(std::string text) const {
  PARLEY_RETURN_IF_ERROR(CheckSize("the text", text.size(), kMaxTextBytes));
  Output out;
  PARLEY_RETURN_IF_ERROR(
      out.Check(parley_tokenizer_controls(handle_->tokenizer.get(), SliceOf(text), out.get())));
  return Prompt{std::move(text), out.controls()};
}

std::string_view Tokenizer::Bytes(TokenId id) const {
  if (id < 0 || id >= size()) return {};
  return std::string_view(bytes_).substr(offsets_[id], offsets_[id + 1] - offsets_[id]);
}

std::string Tokenizer::Decode(std::span<const TokenId> ids) const {
  std::string text;
  for (const TokenId id : ids) text += Bytes(id);
  return text;
}

bool Tokenizer::IsControl(TokenId id) const { return id >= 0 && id < size() && is_control_[id]; }

std::optional<TokenId> Tokenizer::Find(std::string_view token) const {
  const TokenId id = parley_tokenizer_find(handle_->tokenizer.get(), SliceOf(token));
  return id < 0 ? std::nullopt : std::optional(id);
}

}  // namespace parley::text
