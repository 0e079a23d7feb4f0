#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "speech/kaldi/search/composition.h"

namespace parley::speech {

// All the states that a composition can reach, as the blocks of a StaticGraph. Gives nothing if
// they would be more than `max_words`.
std::optional<std::vector<uint32_t>> ExpandWhole(const Composition& composition, size_t max_words);

}  // namespace parley::speech
