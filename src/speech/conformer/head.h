// What scores tokens at the encoder's frames: CTC's linear layer, or a transducer's prediction and
// joint networks. The state of a search stays on the host, where hypotheses can share it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "speech/conformer/shape.h"
#include "text/tokenizer.h"
#include "transformer/weight_reader.h"

namespace parley::speech::conformer {

// The prediction network after one more token.
struct Prediction {
  text::TokenId token = 0;
  std::shared_ptr<const Prediction> before;  // null at the start, and once this is computed
  // The output, then each layer's hidden state and cell. Empty until it is computed.
  std::vector<float> state;
};

// Immutable once the reader has finished.
class Head {
 public:
  struct Query {
    std::span<const float> frame;
    Prediction* prediction = nullptr;  // null for CTC
  };

  Head(transformer::WeightReader& reader, const HeadShape& shape, int encoder_width);

  const HeadShape& shape() const { return shape_; }
  int frame_size() const { return shape_.is_transducer() ? shape_.width : encoder_width_; }
  // Those of the tokens, then those of the durations.
  int logit_count() const {
    return shape_.vocabulary_size + static_cast<int>(shape_.durations.size());
  }

  // The frames for queries, on the host. `prompts` has one for each row if the model takes them.
  std::vector<float> Frames(nn::Queue& queue, nn::Matrix encoded,
                            std::span<const int> prompts) const;

  // One thread's scratch memory.
  class Scorer {
   public:
    Scorer(const Head& head, nn::Queue& queue) : head_(head), queue_(queue) {}

    // Computes the predictions that need it. The result is [query][logit], until the next call.
    std::span<float> Score(std::span<const Query> queries);

   private:
    void Predict(std::span<Prediction* const> predictions);

    const Head& head_;
    nn::Queue& queue_;
    std::unique_ptr<nn::Buffer> in_, out_;
    std::vector<float> host_;
  };

 private:
  struct Layer {
    transformer::Linear input, hidden;
  };

  const nn::Device& device_;
  const HeadShape shape_;
  const int encoder_width_;
  transformer::Linear prompt_up_, prompt_down_, encoder_projection_;
  transformer::Linear embeddings_, prediction_projection_, output_;
  std::vector<Layer> layers_;
};

}  // namespace parley::speech::conformer
