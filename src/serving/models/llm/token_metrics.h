// Adds the tokens of a session's calls to its model's LanguageReadings.
#pragma once

#include <memory>

#include "parley/engine.h"
#include "serving/statistics.h"

namespace parley::serving {

void CountPrompt(Statistics& statistics, const Usage& usage);

// Wraps the callbacks of a call that generates. A streamed answer counts piece by piece, so that
// rates are smooth and a cancelled answer counts too.
void CountAnswer(std::shared_ptr<Statistics> statistics, Session::OnPiece& on_piece,
                 Session::Done<Answer>& done);

}  // namespace parley::serving
