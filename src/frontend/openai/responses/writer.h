#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "frontend/openai/responses/store.h"
#include "serving/generation.h"

namespace parley::frontend::openai {

// Turns a language model's events into a response, and into the events of its stream.
class ResponseWriter {
 public:
  // `settings` are members of the response. The engine outlives the writer.
  ResponseWriter(std::string_view model, std::string_view settings, bool stream,
                 const Engine& engine);

  // These two give server-sent events, or nothing without a stream.
  std::string Add(const serving::GenerationEvent& event);
  std::string Fail(const absl::Status& status);
  // About how much that call of Add would write, unless the event is the last.
  size_t BytesToWrite(const serving::GenerationEvent& event) const;

  bool begun() const { return begun_; }
  const std::string& id() const { return id_; }
  // These two are whole after the last event.
  const std::string& json() const { return json_; }
  const std::vector<ItemPtr>& output() const { return output_; }

 private:
  enum class Kind { kNone, kReasoning, kMessage, kCall };

  // The item that is being written.
  struct Open {
    Kind kind = Kind::kNone;
    std::string id;
    std::string call;    // the members that name a call
    std::string text;    // or a call's arguments
    std::string scores;  // the elements of a list
  };

  void AddDelta(const Delta& delta);
  void Finish(const Delta& last, const Usage& usage);
  void Begin(Kind kind, std::string call = "");
  void Append(std::string_view text, std::span<const TokenScores> scores = {});
  void End(std::string_view status = "completed");

  std::string PartJson() const;
  std::string ItemJson(std::string_view status, bool with_part) const;
  std::string ResponseJson(std::string_view status, std::string_view outcome) const;
  // `type` is without "response.". An event about the open item also gets that item's place.
  void Emit(std::string_view type, std::string_view members);
  void EmitOfItem(std::string_view type, std::string_view members);

  const std::string id_;
  const std::string head_;  // the members that never change
  const bool stream_;
  const Engine& engine_;
  bool begun_ = false;
  Open open_;
  std::vector<ItemPtr> output_;
  std::string json_;
  std::string events_;
  int64_t sequence_number_ = 0;
  int64_t output_tokens_ = 0;
  int64_t reasoning_tokens_ = 0;
};

}  // namespace parley::frontend::openai
