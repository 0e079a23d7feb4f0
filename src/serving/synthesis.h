// What a synthesis model takes. It answers with Sounds.
#pragma once

#include <string>

#include "parley/synthesizer.h"

namespace parley::serving {

struct Synthesis {
  std::string text;
  SynthesisOptions options;  // read on a sequence's first request only
};

}  // namespace parley::serving
