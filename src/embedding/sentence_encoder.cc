#include "embedding/sentence_encoder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "embedding/bert.h"

namespace parley::embedding {
namespace {

namespace fs = std::filesystem;
using onnx::ElementType;

constexpr auto kInputs = std::to_array<std::string_view>(
    {"input_ids", "attention_mask", "token_type_ids", "position_ids"});
// The first has the vectors of whole texts, and the others those of tokens.
constexpr auto kOutputs = std::to_array<std::string_view>(
    {"sentence_embedding", "last_hidden_state", "token_embeddings"});

// Lengths are rounded up to this, so that texts of similar lengths can share a batch.
constexpr int kLengthStep = 4;
// Far more than any tokenizer's average. It bounds the time to tokenize a text.
constexpr size_t kMaxBytesPerToken = 64;

const onnx::TensorInfo* Find(const std::vector<onnx::TensorInfo>& tensors, std::string_view name) {
  const auto found = std::ranges::find(tensors, name, &onnx::TensorInfo::name);
  return found == tensors.end() ? nullptr : &*found;
}

absl::Status CheckInputs(const onnx::Session& session) {
  for (const onnx::TensorInfo& input : session.inputs()) {
    if (input.optional) continue;
    const bool integer = input.type == ElementType::kInt64 || input.type == ElementType::kInt32;
    if (!integer || std::ranges::count(kInputs, input.name) == 0) {
      return Invalid("its input ", input.name, " is not the integers of a tokenizer");
    }
  }
  return absl::OkStatus();
}

// Padding is masked, so its id does not matter.
template <typename Integer>
std::vector<std::byte> InputBytes(std::string_view name, std::span<const Tokens* const> rows,
                                  size_t length) {
  std::vector<Integer> values(rows.size() * length);
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto row = values.begin() + i * length;
    if (name == "input_ids") std::ranges::copy(*rows[i], row);
    if (name == "attention_mask") std::fill_n(row, rows[i]->size(), 1);
    if (name == "position_ids") std::iota(row, row + length, 0);
  }
  const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

// `states` has a vector for each token, without the padding.
Vector Pool(Pooling pooling, std::span<const float> states, size_t width) {
  const auto start = pooling == Pooling::kLastToken ? states.last(width) : states.first(width);
  Vector pooled(start.begin(), start.end());
  if (pooling == Pooling::kCls || pooling == Pooling::kLastToken) return pooled;
  for (size_t at = width; at < states.size(); at += width) {
    for (size_t i = 0; i < width; ++i) {
      const float value = states[at + i];
      pooled[i] = pooling == Pooling::kMax ? std::max(pooled[i], value) : pooled[i] + value;
    }
  }
  const size_t tokens = states.size() / width;
  if (pooling == Pooling::kMean) {
    for (float& value : pooled) value /= tokens;
  }
  return pooled;
}

double Norm(const Vector& vector) {
  return std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
}

// `share` is of the vector's length.
bool IsNear(const Vector& a, const Vector& b, double share) {
  const double most = share * Norm(a);
  return std::ranges::equal(a, b, [&](float x, float y) { return std::abs(x - y) <= most; });
}

absl::StatusOr<Vector> Finite(Vector vector) {
  if (std::isfinite(Norm(vector))) return vector;
  return absl::InternalError("the model gave numbers that are not finite");
}

absl::Status TooLong(std::string_view size, int max_tokens) {
  return absl::OutOfRangeError(absl::StrCat("has ", size, ", but the model takes ", max_tokens,
                                            " tokens; split it, or set truncate_prompt_tokens"));
}

}  // namespace

absl::StatusOr<SentenceEncoder> SentenceEncoder::Load(onnx::Session session, const fs::path& file,
                                                      std::span<const fs::path> folders) {
  const onnx::TensorInfo* ids = Find(session.inputs(), kInputs[0]);
  const auto* output = std::ranges::find_if(
      kOutputs, [&](std::string_view name) { return Find(session.outputs(), name) != nullptr; });
  const auto folder = std::ranges::find_if(folders, [](const fs::path& each) {
    std::error_code ignored;
    return fs::exists(each / "tokenizer.json", ignored);
  });
  if (ids == nullptr || output == kOutputs.end() || folder == folders.end()) {
    return absl::NotFoundError("it is no sentence encoder");
  }
  PARLEY_RETURN_IF_ERROR(CheckInputs(session));
  const int64_t length = ids->shape.size() == 2 ? ids->shape[1] : -1;

  SentenceEncoder encoder(std::move(session));
  encoder.output_ = *output;
  encoder.pools_itself_ = output == kOutputs.begin();
  encoder.has_mask_ = Find(encoder.session_.inputs(), kInputs[1]) != nullptr;
  PARLEY_ASSIGN_OR_RETURN(encoder.settings_, EncoderSettings::Read(folders));
  if (!encoder.pools_itself_) PARLEY_RETURN_IF_ERROR(encoder.settings_.pooling_fault);
  if (length > 0) {
    if (!encoder.has_mask_ || length > encoder.max_tokens()) {
      return Invalid("its inputs have a fixed length; export it with a variable one");
    }
    encoder.fixed_length_ = encoder.settings_.max_tokens = static_cast<int>(length);
  }
  PARLEY_ASSIGN_OR_RETURN(encoder.tokenizer_, text::Tokenizer::Load(*folder));
  PARLEY_RETURN_IF_ERROR(encoder.FindFrame());
  PARLEY_RETURN_IF_ERROR(encoder.Probe(file));
  return encoder;
}

absl::Status SentenceEncoder::FindFrame() {
  PARLEY_ASSIGN_OR_RETURN(const Tokens frame, tokenizer_->EncodeWhole(""));
  PARLEY_ASSIGN_OR_RETURN(const Tokens word, tokenizer_->EncodeWhole("a"));
  const auto middle = std::ranges::mismatch(frame, word).in1;
  opening_.assign(frame.begin(), middle);
  closing_.assign(middle, frame.end());
  return absl::OkStatus();
}

// A few tokens show whether rows affect each other, and whether the graph is really a BERT's.
absl::Status SentenceEncoder::Probe(const fs::path& file) {
  PARLEY_ASSIGN_OR_RETURN(const Tokens first, Tokenize("a red fox ran off", max_tokens()));
  Tokens second(first.size());
  std::iota(second.begin(), second.end(), std::max(0, tokenizer_->size() / 2 - 8));
  const std::array rows = {&first, &std::as_const(second)};
  PARLEY_ASSIGN_OR_RETURN(std::vector<Vector> alone, RunGraph(std::span(rows).first(1)));
  dimensions_ = static_cast<int>(alone[0].size());
  const auto other = RunGraph(std::span(rows).last(1));
  const auto both = RunGraph(rows);
  batches_ = other.ok() && both.ok() && IsNear(alone[0], both->front(), 1e-6) &&
             IsNear(other->front(), both->back(), 1e-6);

  std::unique_ptr<const Bert> bert = Bert::Load(file, settings_, tokenizer_->size());
  if (bert == nullptr) return absl::OkStatus();
  const std::unique_ptr<nn::Queue> queue = bert->device().NewQueue();
  std::vector<float> states;
  for (auto steps = bert->Run(*queue, std::span(rows).first(1), states); steps.Advance();) {
  }
  Vector own = Pool(settings_.pooling, states, bert->width());
  Finish(own, 0);
  Finish(alone[0], 0);
  if (IsNear(alone[0], own, 1e-5)) bert_ = std::move(bert);
  return absl::OkStatus();
}

std::string SentenceEncoder::Describe() const {
  std::string pooling = absl::StrCat(NameOf(settings_.pooling), " pooling");
  if (settings_.pooling_is_assumed) pooling += " (assumed, for want of 1_Pooling/config.json)";
  return absl::StrCat("embeds up to ", max_tokens(), " tokens in ", dimensions_,
                      " dimensions, with ", pools_itself_ ? "its own pooling" : pooling,
                      settings_.normalize ? ", normalized" : "",
                      native() ? "" : ", in ONNX Runtime", batches() ? "" : ", one text at a time");
}

absl::StatusOr<Tokens> SentenceEncoder::Tokenize(std::string_view text, int truncate_to) const {
  if (size_t most = kMaxBytesPerToken * max_tokens(); text.size() > most) {
    if (truncate_to == 0) return TooLong(absl::StrCat(text.size(), " bytes"), max_tokens());
    while (most > 0 && (text[most] & 0xC0) == 0x80) --most;
    text = text.substr(0, most);
  }
  absl::StatusOr<Tokens> tokens = tokenizer_->EncodeWhole(text);
  if (!tokens.ok()) return Invalid("is unusable: ", tokens.status().message());
  return Fit(*std::move(tokens), truncate_to);
}

// The ids of another tokenizer would give a meaningless vector, and only their frame betrays them.
absl::StatusOr<Tokens> SentenceEncoder::Accept(Tokens tokens, int truncate_to) const {
  const size_t frame = opening_.size() + closing_.size();
  const auto known = [&](text::TokenId id) { return id >= 0 && id < tokenizer_->size(); };
  if (frame == 0 || tokens.size() < frame || !std::ranges::all_of(tokens, known) ||
      !std::ranges::equal(opening_, std::span(tokens).first(opening_.size())) ||
      !std::ranges::equal(closing_, std::span(tokens).last(closing_.size()))) {
    return Invalid("is not what this model's tokenizer makes of a text, with its special tokens; ",
                   "send the text itself, which in LangChain needs ",
                   "check_embedding_ctx_length=False");
  }
  return Fit(std::move(tokens), truncate_to);
}

absl::StatusOr<Tokens> SentenceEncoder::Fit(Tokens tokens, int truncate_to) const {
  if (tokens.empty()) return Invalid("has no tokens; send some text");
  const size_t most = truncate_to > 0 ? std::min(truncate_to, max_tokens()) : max_tokens();
  if (tokens.size() <= most) return tokens;
  if (truncate_to == 0) return TooLong(absl::StrCat(tokens.size(), " tokens"), max_tokens());
  if (most <= opening_.size() + closing_.size()) {
    return Invalid("would keep only special tokens; raise truncate_prompt_tokens");
  }
  const auto closing = tokens.end() - closing_.size();
  tokens.erase(closing - (tokens.size() - most), closing);
  tokens.shrink_to_fit();
  return tokens;
}

int SentenceEncoder::PaddedLength(const Tokens& row) const {
  if (native()) return static_cast<int>(row.size());
  if (fixed_length_ > 0) return fixed_length_;
  const int step = has_mask_ && batches_ ? kLengthStep : 1;
  return std::min((static_cast<int>(row.size()) + step - 1) / step * step, max_tokens());
}

void SentenceEncoder::Encode(std::vector<const Tokens*> rows, Executor& executor,
                             WorkClass work_class, Done done) const {
  if (!native()) return std::move(done)(RunGraphSafely(rows));
  const auto batch = std::make_shared<std::vector<const Tokens*>>(std::move(rows));
  const auto states = std::make_shared<std::vector<float>>();
  auto pool = [this, batch, states, done = std::move(done)](const absl::Status& status) mutable {
    Results results;
    for (size_t at = 0; const Tokens* row : *batch) {
      const size_t size = row->size() * dimensions_;
      results.push_back(
          status.ok()
              ? Finite(Pool(settings_.pooling, std::span(*states).subspan(at, size), dimensions_))
              : status);
      at += size;
    }
    std::move(done)(std::move(results));
  };
  transformer::RunSteps(
      executor, bert_->device(),
      {.work_class = work_class,
       .start = [this, batch,
                 states](nn::Queue& queue) { return bert_->Run(queue, *batch, *states); },
       .done = std::move(pool)});
}

// If a batch fails, its rows run again by themselves, so that one's fault fails no other.
SentenceEncoder::Results SentenceEncoder::RunGraphSafely(std::span<const Tokens* const> rows) const
    try {
  absl::StatusOr<std::vector<Vector>> vectors = RunGraph(rows);
  if (!vectors.ok() && rows.size() == 1) return {vectors.status()};
  Results results;
  for (size_t i = 0; i < rows.size(); ++i) {
    results.push_back(vectors.ok() ? Finite(std::move((*vectors)[i]))
                                   : RunGraphSafely(rows.subspan(i, 1))[0]);
  }
  return results;
} catch (const std::bad_alloc&) {
  return {rows.size(), absl::ResourceExhaustedError("out of memory; try again later")};
}

absl::StatusOr<std::vector<Vector>> SentenceEncoder::RunGraph(
    std::span<const Tokens* const> rows) const {
  const int length = PaddedLength(*rows.front());
  const std::array<int64_t, 2> shape = {std::ssize(rows), length};
  std::vector<std::vector<std::byte>> buffers;
  std::vector<onnx::Input> inputs;
  for (const onnx::TensorInfo& input : session_.inputs()) {
    if (input.optional) continue;
    const auto fill = input.type == ElementType::kInt64 ? InputBytes<int64_t> : InputBytes<int32_t>;
    buffers.push_back(fill(input.name, rows, length));
    inputs.push_back({input.name.c_str(), input.type, shape, buffers.back()});
  }
  PARLEY_ASSIGN_OR_RETURN(const auto outputs, session_.Run(inputs, {&output_, 1}));

  const onnx::Output& output = outputs[0];
  const size_t axes = pools_itself_ ? 1 : 2;  // before the width
  if (output.type != ElementType::kFp32 || output.shape.size() != axes + 1 ||
      output.shape.back() < 1 ||
      !std::equal(shape.begin(), shape.begin() + axes, output.shape.begin())) {
    return absl::InternalError(absl::StrCat("the model's ", output_,
                                            " is not a vector in fp32 for ",
                                            pools_itself_ ? "each text" : "each token"));
  }
  const size_t width = output.shape.back();
  const std::span<const float> values = output.values<float>();
  std::vector<Vector> vectors;
  for (const Tokens* row : rows) {
    const auto own = values.subspan(values.size() / rows.size() * vectors.size());
    vectors.push_back(pools_itself_
                          ? Vector(own.begin(), own.begin() + width)
                          : Pool(settings_.pooling, own.first(row->size() * width), width));
  }
  return vectors;
}

void SentenceEncoder::Finish(Vector& vector, int dimensions) const {
  if (dimensions > 0) vector.resize(dimensions);
  if (const double norm = Norm(vector); settings_.normalize && norm > 0) {
    for (float& value : vector) value = static_cast<float>(value / norm);
  }
}

}  // namespace parley::embedding
