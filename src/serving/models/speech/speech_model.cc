#include "serving/models/speech/speech_model.h"

#include <algorithm>
#include <atomic>

#include "absl/strings/str_format.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "serving/models/speech/calibration.h"
#include "serving/models/speech/headroom.h"
#include "serving/models/speech/speech_sequence.h"
#include "serving/triton/signatures.h"

namespace parley::serving {

absl::StatusOr<std::shared_ptr<SpeechModel>> SpeechModel::Load(ModelSpec spec, const Loader& loader,
                                                               SpeechModelOptions options,
                                                               Executor& executor) {
  if (!spec.idle_limit) spec.idle_limit = options.idle_limit;
  auto statistics = std::make_shared<Statistics>();
  statistics->Update([](Readings& all) { all.speech.emplace(); });
  const auto serving = std::make_shared<std::atomic<bool>>(false);
  options.recognizer.on_batch = [statistics, serving](const BatchReport& batch) {
    if (!*serving) return;
    if (batch.narrowed_frames > 0) {
      statistics->Update(
          [&](Readings& all) { all.speech->narrowed_frames += batch.narrowed_frames; });
    }
    statistics->AddBatch({.input = batch.features + batch.ivectors,
                          .infer = batch.network + batch.search,
                          .items = batch.streams});
  };
  PARLEY_ASSIGN_OR_RETURN(std::unique_ptr<Recognizer> recognizer, loader(options.recognizer));
  if (const auto& headroom = options.headroom;
      headroom != nullptr && headroom->options().max_load > 0 && !options.cost) {
    PARLEY_ASSIGN_OR_RETURN(options.cost,
                            Calibrate(*recognizer, options.recognizer.device, *headroom));
    const auto room_at = [&](int rate) {
      return std::max(1.,
                      headroom->options().max_load / options.cost({.sample_rate = rate})->share());
    };
    LogInfo(
        absl::StrFormat("model %s: room for about %.0f live streams, or %.0f at 8 kHz (--max-load)",
                        spec.name, room_at(16000), room_at(8000)));
  }
  *serving = true;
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
