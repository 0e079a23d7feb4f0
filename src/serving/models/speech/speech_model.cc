#include "serving/models/speech/speech_model.h"

#include "base/status_macros.h"
#include "serving/models/speech/speech_sequence.h"
#include "serving/triton/signatures.h"

namespace parley::serving {

absl::StatusOr<std::shared_ptr<SpeechModel>> SpeechModel::Load(ModelSpec spec, const Loader& loader,
                                                               SpeechModelOptions options,
                                                               Executor& executor) {
  if (!spec.idle_limit) spec.idle_limit = options.idle_limit;
  auto statistics = std::make_shared<Statistics>();
  statistics->Update([](Readings& all) { all.speech.emplace(); });
  options.recognizer.on_batch = [statistics](const BatchReport& batch) {
    if (batch.narrowed_frames > 0) {
      statistics->Update(
          [&](Readings& all) { all.speech->narrowed_frames += batch.narrowed_frames; });
    }
    statistics->AddBatch({.input = batch.features + batch.ivectors,
                          .infer = batch.network + batch.search,
                          .items = batch.streams});
  };
  PARLEY_ASSIGN_OR_RETURN(std::unique_ptr<Recognizer> recognizer, loader(options.recognizer));
  // So that a request that names no outputs does not ask for what is refused.
  if (!recognizer->info().why_no_lattices.empty()) {
    for (TensorSpec& output : spec.outputs) {
      if (output.name == kLatticeOutput) output.listed = false;
    }
  }
  return std::make_shared<SpeechModel>(std::move(spec), std::move(statistics),
                                       std::move(recognizer), std::move(options), executor);
}

std::shared_ptr<Sequence> SpeechModel::NewSequence() {
  return std::make_shared<SpeechSequence>(shared_from_this());
}

}  // namespace parley::serving
