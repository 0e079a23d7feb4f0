#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "parley/engine.h"

namespace parley::serving {

// Puts each file where the text has "<image>" or "<audio>". The files of a kind that has no markers
// go first; any other difference in their numbers is INVALID_ARGUMENT. A marker is only text if no
// such file comes with it and the model takes none.
absl::StatusOr<Content> PlaceMedia(std::string_view text, std::vector<std::string> images,
                                   std::vector<std::string> audio, const EngineInfo& engine);

}  // namespace parley::serving
