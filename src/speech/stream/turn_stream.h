// A stream with StreamOptions::turns, for any family.
//
// A model's own endpoints come late: Kaldi's add the network's right context and a step to the
// silence. Here the voice detector finds them. Each pause has the whole utterance transcribed on a
// stream of its own, so the final words are ready before the endpoint, and a pause that turns out
// to lie within a sentence does not cut it.
#pragma once

#include <functional>
#include <memory>

#include "base/clock.h"
#include "speech/stream/driver.h"
#include "speech/stream/vad_queue.h"

namespace parley::speech {

// The executor and the clock must outlive the stream.
struct TurnStreamParts {
  std::function<OpenedStream(const StreamOptions&)> open;  // the family's ordinary streams
  std::shared_ptr<VadQueue> vad;
  Executor& executor;
  Clock& clock;
};

OpenedStream OpenTurnStream(TurnStreamParts parts, const StreamOptions& options);

}  // namespace parley::speech
