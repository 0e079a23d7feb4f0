// Speech-to-text and text-to-speech over Wyoming, the protocol of Home Assistant's voice services.
#pragma once

#include <string>
#include <vector>

#include "frontend/common/site.h"
#include "frontend/common/transport.h"

namespace parley::frontend {

inline constexpr const char* kDefaultWyomingLanguage = "en";

// `languages` are those of the models that do not tell theirs. `site` outlives the connections.
Protocol WyomingProtocol(const Site& site, std::vector<std::string> languages);

}  // namespace parley::frontend
