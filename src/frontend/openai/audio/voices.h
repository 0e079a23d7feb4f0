#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace parley::frontend::openai {

// Each of OpenAI's own voices stands for a model's default speaker.
inline bool IsOpenAiVoice(std::string_view name) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"alloy", "ash", "ballad", "cedar", "coral", "echo", "fable",
                                       "marin", "nova", "onyx", "sage", "shimmer", "verse"});
  return std::ranges::count(kNames, name) > 0;
}

}  // namespace parley::frontend::openai
