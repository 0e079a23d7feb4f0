#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/openai/text/read_request.h"
#include "serving/request.h"

namespace parley::frontend::openai {

// Turns a language model's events into the JSON of a completion, or of its chunks.
class ReplyWriter {
 public:
  // The engine outlives the writer.
  ReplyWriter(ReplyShape shape, std::string_view model, const Engine& engine);

  // Takes the model's next event for that prompt. Gives the events of a stream; or nothing, and in
  // the end the whole body.
  std::vector<std::string> Add(size_t prompt, const serving::GenerationEvent& event);
  // About how much that call of Add would write.
  size_t BytesToWrite(size_t prompt, const serving::GenerationEvent& event) const;

  const ReplyShape& shape() const { return shape_; }
  // Whether every prompt has had its final response.
  bool finished() const { return finished_prompts_ == shape_.prompts.size(); }
  // The size of the choices that wait for the body.
  size_t held_bytes() const { return held_bytes_; }

 private:
  struct Choice {
    bool begun = false;
    bool ended = false;
    size_t characters = 0;  // where its next token begins, counted from the prompt's start
    std::string json;
  };

  void AddChat(size_t index, const Delta& delta, std::vector<std::string>& events);
  void AddPlain(size_t index, const Delta& delta, std::span<const TokenScores> context,
                std::vector<std::string>& events);
  // `members` are those of a choice, but for its index.
  void Emit(size_t index, std::string_view members, std::vector<std::string>& events);
  std::string Wrap(std::string_view choices, bool with_usage) const;

  const ReplyShape shape_;
  const Engine& engine_;
  std::string head_;  // the members that every chunk has
  std::vector<Choice> choices_;
  size_t finished_prompts_ = 0;
  size_t held_bytes_ = 0;
  int64_t prompt_tokens_ = 0;
  int64_t cached_tokens_ = 0;
  int64_t completion_tokens_ = 0;
  int64_t reasoning_tokens_ = 0;
};

}  // namespace parley::frontend::openai
