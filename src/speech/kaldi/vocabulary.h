#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

namespace parley::speech {

// The words of a graph. Borrows its arrays.
struct Vocabulary {
  std::string_view letters;
  std::span<const uint32_t> starts;  // of each id in `letters`, and then the end
  std::span<const uint32_t> sorted;  // the ids in use, in the order of their words

  std::string_view Word(uint32_t id) const {
    return letters.substr(starts[id], starts[id + 1] - starts[id]);
  }

  // 0 if there is no such word.
  uint32_t Find(std::string_view word) const {
    const auto at =
        std::ranges::lower_bound(sorted, word, {}, [this](uint32_t id) { return Word(id); });
    return at != sorted.end() && Word(*at) == word ? *at : 0;
  }
};

}  // namespace parley::speech
