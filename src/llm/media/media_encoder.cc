#include "llm/media/media_encoder.h"

#include <utility>

#include "base/errors.h"

namespace parley::llm {

absl::StatusOr<TokenId> EncoderSource::Control(const char* spelling) const {
  const std::optional<TokenId> token = tokenizer.Find(spelling);
  if (token && tokenizer.IsControl(*token)) return *token;
  return Invalid((folder / "tokenizer.json").string(), " lacks the special token ", spelling,
                 "; use the model's own tokenizer");
}

std::shared_ptr<const Embeddings> DownloadPiece(nn::Queue& queue, const nn::Matrix& rows) {
  std::vector<float> values(size_t{1} * rows.rows * rows.width);
  queue.Download(*rows.buffer, rows.start, values);
  return std::make_shared<const Embeddings>(rows.rows, std::move(values));
}

}  // namespace parley::llm
