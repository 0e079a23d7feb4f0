#include "frontend/openai/realtime/turns.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "frontend/http/message.h"
#include "frontend/openai/errors.h"
#include "frontend/openai/realtime/items.h"
#include "json/text.h"

namespace parley::frontend::openai {
namespace {

// The words that follow those of `sent`, if the transcript starts with them. A long partial
// result lists only its last words, so they are counted from the end.
std::optional<std::span<const Word>> WordsAfter(std::string_view sent,
                                                const Transcript& transcript) {
  if (!transcript.text.starts_with(sent)) return std::nullopt;
  const std::span<const Word> words = transcript.words;
  size_t first = words.size();
  size_t length = transcript.text.size();
  for (; first > 0 && length > sent.size(); --first) {
    const Word& word = words[first - 1];
    length -= std::min(length, word.text.size() + (word.attached ? 0 : 1));
  }
  if (length < sent.size()) return std::nullopt;
  return words.subspan(first);
}

}  // namespace

void Turns::Take(const Transcript& transcript) {
  if (!transcript.final) return TakePartial(transcript);
  if (!transcript.words.empty()) StartSpeech(transcript.words.front());
  const bool ends_turn = turn_.speaking;
  if (ends_turn) Commit(origin_ + transcript.end);
  SendDelta(transcript);
  turn_.settled.clear();
  if (turn_.finals.text().empty()) turn_.finals = TranscriptText(settings_.logprobs);
  turn_.finals.Add(transcript);
  if (ends_turn) Complete();
}

void Turns::TakePartial(const Transcript& partial) {
  // The engine does not report an utterance whose words came to nothing, and only starts the next.
  if (turn_.speaking && partial.start > turn_.first_word) {
    Commit(origin_ + partial.start);
    Complete();
  }
  if (partial.words.empty()) return;
  StartSpeech(partial.words.front());
  turn_.first_word = std::max(partial.start, partial.words.front().start);
  SendDelta(partial);
}

void Turns::StartSpeech(const Word& first) {
  if (!settings_.turns().on || turn_.speaking || turn_.committed) return;
  turn_.speaking = true;
  const double padding = settings_.turns().prefix_padding_ms / 1000.0;
  turn_.start = std::max(turn_.start, origin_ + first.start - padding);
  SendAboutTurn("input_audio_buffer.speech_started",
                absl::StrCat(R"(,"audio_start_ms":)", std::llround(turn_.start * 1000)));
}

void Turns::StopSpeech(double now) {
  if (!std::exchange(turn_.speaking, false)) return;
  SendAboutTurn("input_audio_buffer.speech_stopped",
                absl::StrCat(R"(,"audio_end_ms":)", std::llround(now * 1000)));
}

void Turns::SendDelta(const Transcript& transcript) {
  std::optional<std::span<const Word>> words = WordsAfter(turn_.settled, transcript);
  if (!words) {
    if (!transcript.final) return;
    // A final result may revise settled words. Deltas cannot, so they go on from the same time.
    const auto was_sent = [&](const Word& word) {
      return origin_ + (word.start + word.end) / 2 < turn_.deltas_end;
    };
    words.emplace(std::ranges::find_if_not(transcript.words, was_sent), transcript.words.end());
  }
  const std::span<const Word> fresh(words->begin(),
                                    std::ranges::find(*words, false, &Word::settled));
  if (fresh.empty()) return;
  for (const Word& word : fresh) {
    absl::StrAppend(&turn_.settled, turn_.settled.empty() || word.attached ? "" : " ", word.text);
  }
  turn_.deltas_end = origin_ + fresh.back().end;
  const size_t before = turn_.deltas.text().size();
  turn_.deltas.Add(fresh);
  SendAboutTurn("conversation.item.input_audio_transcription.delta",
                absl::StrCat(R"(,"content_index":0,"delta":)",
                             JsonString(turn_.deltas.text().substr(before))));
}

void Turns::Commit(double now) {
  turn_.end = std::max(now, turn_.start);
  turn_.committed = true;
  StopSpeech(turn_.end);
  SendAboutTurn("input_audio_buffer.committed",
                R"(,"previous_item_id":)" + JsonStringOrNull(previous_id_));
  channel_.SendItem(/*done=*/false, previous_id_, TurnJson(turn_.id, "null"));
}

void Turns::Complete() {
  const std::string transcript = JsonString(turn_.finals.text());
  SendAboutTurn("conversation.item.input_audio_transcription.completed",
                absl::StrCat(R"(,"content_index":0,"transcript":)", transcript,
                             turn_.finals.Details(), UsageMember(turn_.end - turn_.start)));
  channel_.SendItem(/*done=*/true, previous_id_, TurnJson(turn_.id, transcript));
  previous_id_ = turn_.id;
  turn_ = {.start = turn_.end};
}

bool Turns::Fail(const absl::Status& status, double now) {
  const bool known = turn_.committed || turn_.speaking || !turn_.deltas.text().empty();
  if (known) {
    if (!turn_.committed) Commit(now);
    SendAboutTurn("conversation.item.input_audio_transcription.failed",
                  absl::StrCat(R"(,"content_index":0,"error":{)",
                               ErrorMembers(status, HttpStatusOf(status)), "}"));
    previous_id_ = turn_.id;
  }
  turn_ = {.start = now};
  return known;
}

void Turns::Discard(double now) {
  StopSpeech(now);
  turn_ = {.start = now};
}

void Turns::SendAboutTurn(std::string_view type, std::string_view members) {
  channel_.SendAboutItem(type, turn_.id, members);
}

}  // namespace parley::frontend::openai
