#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "base/executor.h"
#include "parley/recognizer.h"
#include "serving/model.h"

namespace parley::serving {

class FileQueue;
class Headroom;
class StreamCost;

struct SpeechModelOptions {
  RecognizerOptions recognizer;
  Clock::Duration idle_limit = kDefaultIdleLimit;
  // The limit for an encoded file, whose pieces are gathered in memory.
  size_t max_file_bytes = size_t{256} << 20;
  // Admits live streams and holds back those that run ahead. May be null.
  std::shared_ptr<Headroom> headroom;
  // The cost of a live stream with these options. If it is null, Load calibrates one.
  std::function<std::shared_ptr<StreamCost>(const StreamOptions&)> cost;
  // Where whole recordings wait for memory. May be null.
  std::shared_ptr<FileQueue> files;
  bool has_parts = false;  // as in Capabilities
};

// A served Recognizer. The engine batches the chunks that are in flight.
class SpeechModel final : public Model, public std::enable_shared_from_this<SpeechModel> {
 public:
  using Loader =
      std::function<absl::StatusOr<std::unique_ptr<Recognizer>>(const RecognizerOptions&)>;

  static absl::StatusOr<std::shared_ptr<SpeechModel>> Load(ModelSpec spec, const Loader& loader,
                                                           SpeechModelOptions options,
                                                           Executor& executor);

  SpeechModel(ModelSpec spec, std::shared_ptr<Statistics> statistics,
              std::unique_ptr<Recognizer> recognizer, SpeechModelOptions options,
              Executor& executor)
      : Model(std::move(spec), std::move(statistics)),
        recognizer_(std::move(recognizer)),
        options_(std::move(options)),
        executor_(executor) {}

  Capabilities capabilities() const override {
    return {.takes = RequestKind::kRecognition,
            .recognizer = &recognizer_->info(),
            .has_parts = options_.has_parts};
  }
  std::shared_ptr<Sequence> NewSequence() override;

  Recognizer& recognizer() const { return *recognizer_; }
  const SpeechModelOptions& options() const { return options_; }
  Executor& executor() const { return executor_; }

 private:
  const std::unique_ptr<Recognizer> recognizer_;
  const SpeechModelOptions options_;
  Executor& executor_;
};

}  // namespace parley::serving
