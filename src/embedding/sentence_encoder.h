// Texts to vectors, with an ONNX export of a transformer and its tokenizer.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "base/executor.h"
#include "embedding/encoder_settings.h"
#include "onnx/session.h"
#include "text/tokenizer.h"

namespace parley::embedding {

using Tokens = std::vector<text::TokenId>;
using Vector = std::vector<float>;

class Bert;

// Immutable and thread-safe.
class SentenceEncoder {
 public:
  // For each row, in order.
  using Results = std::vector<absl::StatusOr<Vector>>;
  using Done = absl::AnyInvocable<void(Results) &&>;

  // `session` is that of `file`, and `folders` may hold the model's other files. NOT_FOUND means
  // that the graph is some other kind of model, or has no tokenizer.
  static absl::StatusOr<SentenceEncoder> Load(onnx::Session session,
                                              const std::filesystem::path& file,
                                              std::span<const std::filesystem::path> folders);

  int dimensions() const { return dimensions_; }
  int max_tokens() const { return settings_.max_tokens; }
  // Whether Parley's own ops compute it. They pause for other work, and batch rows of any lengths.
  bool native() const { return bert_ != nullptr; }
  // False if the graph takes one row, or lets rows affect each other, as dynamic quantization does.
  bool batches() const { return batches_ || native(); }
  // For the log.
  std::string Describe() const;

  // Both give a row for Encode, or an error that goes on from the input's name. A row of more
  // than max_tokens() is OUT_OF_RANGE, unless `truncate_to` is above 0.
  absl::StatusOr<Tokens> Tokenize(std::string_view text, int truncate_to) const;
  absl::StatusOr<Tokens> Accept(Tokens tokens, int truncate_to) const;

  // A row's length with its padding. No other row has a say in it, so that no vector depends on its
  // batch.
  int PaddedLength(const Tokens& row) const;
  // Called on a worker. Unless native(), the rows have one padded length, and it computes at once.
  // The encoder and the tokens must outlive the work.
  void Encode(std::vector<const Tokens*> rows, Executor& executor, WorkClass work_class,
              Done done) const;
  // Keeps that many dimensions, or all for 0, and then normalizes if the model does.
  void Finish(Vector& vector, int dimensions) const;

 private:
  explicit SentenceEncoder(onnx::Session session) : session_(std::move(session)) {}

  absl::Status FindFrame();
  absl::Status Probe(const std::filesystem::path& file);
  absl::StatusOr<std::vector<Vector>> RunGraph(std::span<const Tokens* const> rows) const;
  Results RunGraphSafely(std::span<const Tokens* const> rows) const;
  absl::StatusOr<Tokens> Fit(Tokens tokens, int truncate_to) const;

  onnx::Session session_;
  std::shared_ptr<const Bert> bert_;  // may be null
  std::string output_;
  bool pools_itself_ = false;
  bool has_mask_ = false;
  int fixed_length_ = 0;  // 0 if the graph takes any
  EncoderSettings settings_;
  std::shared_ptr<const text::Tokenizer> tokenizer_;
  // The tokens around every text, such as [CLS] and [SEP].
  Tokens opening_;
  Tokens closing_;
  int dimensions_ = 0;
  bool batches_ = false;
};

}  // namespace parley::embedding
