#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "serving/batching_policy.h"
#include "serving/request.h"
#include "serving/statistics.h"

namespace parley::serving {

// For a speech or tensor model whose config sets no idle limit.
inline constexpr Clock::Duration kDefaultIdleLimit = std::chrono::seconds(60);

struct TensorSpec {
  std::string name;
  DataType type = DataType::kInvalid;
  Shape dims;  // without the batch dimension; -1 is any size
  bool optional = false;
  // False for a tensor that works when named, but that the model's config.pbtxt does not declare.
  bool listed = true;
  // The dims as the back end sees them, where those differ.
  std::optional<Shape> reshape;
  std::string label_file;
  std::vector<std::string> labels;  // by index, for classification
};

// The names of the tensors, with commas between them.
inline std::string NamesOf(const std::vector<TensorSpec>& tensors) {
  return absl::StrJoin(tensors, ", ",
                       [](std::string* text, const TensorSpec& spec) { text->append(spec.name); });
}

// What a model takes and gives: the parts of a config.pbtxt that serving acts on.
struct ModelSpec {
  std::string name;
  int64_t version = 1;
  std::string backend;
  std::string platform;    // may be empty
  int max_batch_size = 0;  // above 0, tensors have a leading batch dimension
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  // If false, each request stands alone, takes no slot, and its sequence id is ignored.
  bool has_sequences = true;
  // If false, each request has exactly one response.
  bool decoupled = true;
  // How long a sequence may have nothing queued or running.
  std::optional<Clock::Duration> idle_limit;
  // The model's own limit on open sequences, within the server's.
  std::optional<int> max_sequences;
  std::map<std::string, std::string> parameters;
  // What instance_group asks for: a GPU, the CPU or neither; and which GPUs.
  std::optional<bool> wants_gpu;
  std::vector<int> gpus;

  // For tensor models.
  std::string model_file;
  int graph_level = 0;
  std::optional<BatchingPolicy> batching;
  int instances = 0;  // how many batches may run at once; 0 is one for each worker
  std::vector<ControlInput> controls;
  std::vector<StateTensor> states;

  // The whole config.pbtxt as a serialized ModelConfig, if the model has one.
  std::string config_message;
};

// A model's state for one sequence.
class Sequence {
 public:
  virtual ~Sequence() = default;

  // The request is of the model's kind. The next one comes only after a response to this one that
  // is final or releases its turn. Must not block. A refusal leaves the sequence as it was.
  virtual void Run(Request request, Reply reply) = 0;

  // Makes a running request end soon. May come from any thread, also just before or after Run.
  virtual void Cancel() = 0;
};

// What a model can do. Front ends go by this, and never by the name of a back end.
struct Capabilities {
  // A sentence encoder is also the tensor model that it is made of.
  bool Takes(RequestKind kind) const {
    return kind == takes || (takes == RequestKind::kEmbedding && kind == RequestKind::kInference);
  }

  RequestKind takes = RequestKind::kInference;
  const RecognizerInfo* recognizer = nullptr;  // with kRecognition
  const Engine* engine = nullptr;              // with kGeneration
  Synthesizer* synthesizer = nullptr;          // with kSynthesis
  bool speaks = false;                         // with kConversation
  // It is made of other served speech models, and is chosen before them.
  bool has_parts = false;
};

// A served model. Thread-safe.
class Model {
 public:
  virtual ~Model() = default;

  const ModelSpec& spec() const { return spec_; }
  Statistics& statistics() const { return *statistics_; }
  // For callbacks that may outlive the model.
  const std::shared_ptr<Statistics>& shared_statistics() const { return statistics_; }
  virtual Capabilities capabilities() const { return {}; }

  // The request's defect, or an error if it is of a kind that the model does not take.
  absl::Status Check(const Request& request) const {
    if (!request.defect.ok() || capabilities().Takes(request.kind())) return request.defect;
    return absl::InternalError("the model does not take this kind of request");
  }

  // Called under a lock, so it only allocates; the first request does the work of starting. A
  // model without sequences gets this call for each request, and no Cancel: it watches the carrier.
  virtual std::shared_ptr<Sequence> NewSequence() = 0;

 protected:
  explicit Model(ModelSpec spec,
                 std::shared_ptr<Statistics> statistics = std::make_shared<Statistics>())
      : spec_(std::move(spec)), statistics_(std::move(statistics)) {}

 private:
  const ModelSpec spec_;
  const std::shared_ptr<Statistics> statistics_;
};

// Keeps a model alive, also after it has left the repository.
using ModelHandle = std::shared_ptr<Model>;

}  // namespace parley::serving
