#include "serving/models/onnx/embedding_model.h"

#include <memory>
#include <utility>

#include "serving/models/onnx/embedding_queue.h"

namespace parley::serving {
namespace {

class EmbeddingModel final : public Model,
                             public Sequence,
                             public std::enable_shared_from_this<EmbeddingModel> {
 public:
  EmbeddingModel(ModelHandle tensors, embedding::SentenceEncoder encoder,
                 const OnnxBackendOptions& options)
      : Model(tensors->spec(), tensors->shared_statistics()),
        tensors_(std::move(tensors)),
        queue_(std::make_shared<EmbeddingQueue>(*this, std::move(encoder), options)) {}

  Capabilities capabilities() const override { return {.takes = RequestKind::kEmbedding}; }
  std::shared_ptr<Sequence> NewSequence() override { return shared_from_this(); }

  void Run(Request request, Reply reply) override {
    if (request.kind() == RequestKind::kEmbedding) {
      queue_->Submit(std::move(request), std::move(reply));
    } else {
      tensors_->NewSequence()->Run(std::move(request), std::move(reply));
    }
  }
  void Cancel() override {}

 private:
  const ModelHandle tensors_;
  const std::shared_ptr<EmbeddingQueue> queue_;
};

}  // namespace

ModelHandle MakeEmbeddingModel(ModelHandle tensors, embedding::SentenceEncoder encoder,
                               const OnnxBackendOptions& options) {
  return std::make_shared<EmbeddingModel>(std::move(tensors), std::move(encoder), options);
}

}  // namespace parley::serving
