// The part of a model that turns images or clips into embeddings for its decoder.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "llm/media/medium.h"
#include "parley/engine.h"
#include "text/tokenizer.h"
#include "transformer/model_config.h"
#include "transformer/steps.h"
#include "transformer/weight_reader.h"

namespace parley::llm {

// Immutable once loaded. Steps that fail set `status`, whose message speaks of the medium as "it".
class MediaEncoder {
 public:
  virtual ~MediaEncoder() = default;

  // Checks the limits, and then that all of a file can be decoded. It keeps no pixels or samples.
  virtual transformer::Steps Measure(const Part& part, MediaLayout& layout,
                                     absl::Status& status) const = 0;
  // Adds the pieces of the layout, which is from Measure.
  virtual transformer::Steps Encode(nn::Queue& queue, const Part& part, EncodedMedium& encoded,
                                    absl::Status& status) const = 0;

  // What takes the place of the placeholder that a chat template writes: the model's markers, and
  // one placeholder for each piece.
  virtual std::string Spell(const MediaLayout& layout) const = 0;
  // The same where there is no template to add markers of its own.
  virtual std::string SpellAlone(const MediaLayout& layout) const { return Spell(layout); }

  Part::Kind kind = Part::Kind::kImage;
  TokenId placeholder = 0;  // a control token
  transformer::WeightStorage storage;
};

// What a family is made from. A fault of the config or the weights stays in them.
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

// The rows as a piece of a medium.
std::shared_ptr<const Embeddings> DownloadPiece(nn::Queue& queue, const nn::Matrix& rows);

}  // namespace parley::llm
