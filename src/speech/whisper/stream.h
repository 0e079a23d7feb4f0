#pragma once

#include <memory>

#include "media/resampler.h"
#include "parley/recognizer.h"
#include "speech/whisper/results.h"
#include "speech/whisper/scheduler.h"

namespace parley::speech::whisper {

inline constexpr char kWhyNoLattices[] =
    "Whisper writes one text and searches no graph, so it has no lattice; ask for the words, or "
    "use a Kaldi model";

struct StreamSetup {
  int sample_rate = 0;
  WorkClass work_class = WorkClass::kLiveAudio;
  Instructions instructions;
  Utterance utterance = Utterance::kStream;
  Pauses pauses;
  bool with_alternative = false;
};

std::unique_ptr<SpeechStream> MakeStream(std::shared_ptr<Scheduler> scheduler, StreamSetup setup,
                                         media::Resampler resampler);

}  // namespace parley::speech::whisper
