// The part of a model that turns images or clips into embeddings for its decoder.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "llm/media/media_item.h"
#include "parley/engine.h"
#include "text/tokenizer.h"
#include "transformer/model_config.h"
#include "transformer/steps.h"
#include "transformer/weight_reader.h"

namespace parley::llm {

// Immutable once loaded. Steps that fail set `status`, whose message calls the item "it".
class MediaEncoder {
 public:
  virtual ~MediaEncoder() = default;

  // Checks the limits and that the whole file decodes, and fills `layout`. Keeps no decoded data.
  virtual transformer::Steps Measure(const Part& part, MediaLayout& layout,
                                     absl::Status& status) const = 0;
  // Appends the embeddings of each piece of `encoded.layout`, which is from Measure.
  virtual transformer::Steps Encode(nn::Queue& queue, const Part& part, EncodedMedia& encoded,
                                    absl::Status& status) const = 0;

  // The text that replaces a chat template's placeholder: the model's marker tokens, and one
  // placeholder for each piece.
  virtual std::string ExpandPlaceholder(const MediaLayout& layout) const = 0;
  // The same where there is no template to add markers of its own.
  virtual std::string ExpandWithoutTemplate(const MediaLayout& layout) const {
    return ExpandPlaceholder(layout);
  }

  Part::Kind kind = Part::Kind::kImage;
  TokenId placeholder = 0;  // a control token
  transformer::WeightStorage storage;
};

// The inputs for loading an encoder. Errors of the config and the weights are kept in those.
struct EncoderSource {
  // The control token of this spelling.
  absl::StatusOr<TokenId> Control(const char* spelling) const;

  const std::filesystem::path& folder;
  const transformer::ModelConfig& config;
  transformer::WeightReader& reader;
  const text::Tokenizer& tokenizer;
  int width;
  const EngineOptions& options;
};

absl::StatusOr<std::unique_ptr<MediaEncoder>> NewSmolVlm(const EncoderSource& source);
absl::StatusOr<std::unique_ptr<MediaEncoder>> NewQwen2Audio(const EncoderSource& source);

// Copies the rows to the host, as the embeddings of one piece.
std::shared_ptr<const Embeddings> DownloadPiece(nn::Queue& queue, const nn::Matrix& rows);

}  // namespace parley::llm
