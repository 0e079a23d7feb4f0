#include "frontend/common/audio_sequence.h"

#include <utility>

namespace parley::frontend {

AudioSequence::AudioSequence(serving::ModelHandle model, serving::StreamSetup setup,
                             Partial partial)
    : model_(std::move(model)), setup_(std::move(setup)), partial_(partial) {}

serving::Request AudioSequence::Next(std::string audio, Cut cut) {
  serving::Request request{.sequence_id = id_,
                           .start = !open_,
                           .end = cut == Cut::kEnd,
                           .tied_to_carrier = true,
                           .bytes = audio.size()};
  request.body = serving::Recognition{.setup = open_ ? serving::StreamSetup() : setup_,
                                      .audio = std::move(audio),
                                      .finalize = cut == Cut::kFinalize,
                                      .partial = partial_};
  open_ = !request.end;
  return request;
}

}  // namespace parley::frontend
