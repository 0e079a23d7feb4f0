#include "serving/triton/results.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/spacing.h"
#include "json/text.h"
#include "serving/chat/answers.h"

namespace parley::serving {
namespace {

using Transcripts = std::span<const Transcript>;

// In the order of voice::Event::Kind.
constexpr std::array kEventNames = {"partial", "heard", "answer", "interrupted", "done"};

// RESULT goes out with every chunk, so it is written straight into a string, not through a tree.
class ResultWriter {
 public:
  static std::string Write(Transcripts transcripts) {
    ResultWriter writer;
    writer.Result(transcripts);
    return std::move(writer.json_);
  }

 private:
  void Result(Transcripts transcripts) {
    Open('{');
    Bool("final", transcripts.back().final);
    Bool("endpoint", std::ranges::any_of(transcripts, &Transcript::endpoint));
    absl::StrAppend(&Key("segment"), transcripts.front().segment);
    Decimal("start", transcripts.front().start);
    Decimal("end", transcripts.back().end);
    AppendJsonString(JoinedText(transcripts), Key("text"));
    const auto spoken =
        std::ranges::find_if_not(transcripts, &std::string::empty, &Transcript::language);
    if (spoken != transcripts.end()) AppendJsonString(spoken->language, Key("language"));
    List("words", [&] {
      for (const Transcript& transcript : transcripts) Words(transcript.words);
    });
    List("alternatives", [&] {
      if (transcripts.size() == 1) Alternatives(transcripts[0].alternatives);
    });
    List("warnings", [&] {
      for (const Transcript& transcript : transcripts) {
        for (const std::string& warning : transcript.warnings) AppendJsonString(warning, Next());
      }
    });
    if (transcripts.size() > 1) {
      List("segments", [&] {
        for (const Transcript& transcript : transcripts) Result({&transcript, 1});
      });
    }
    json_ += '}';
  }

  void Alternatives(const std::vector<Alternative>& alternatives) {
    for (const Alternative& alternative : alternatives) {
      Open('{');
      AppendJsonString(alternative.text, Key("text"));
      Key("score") +=
          std::isfinite(alternative.score) ? absl::StrFormat("%.3f", alternative.score) : "null";
      List("words", [&] { Words(alternative.words); });
      json_ += '}';
    }
  }

  void Words(const std::vector<Word>& words) {
    for (const Word& word : words) {
      Open('{');
      AppendJsonString(word.text, Key("word"));
      Decimal("start", word.start);
      Decimal("end", word.end);
      Decimal("confidence", word.confidence);
      Bool("settled", word.settled);
      if (word.attached) Bool("attached", true);
      json_ += '}';
    }
  }

  template <typename Items>
  void List(std::string_view key, Items items) {
    Key(key) += '[';
    items();
    json_ += ']';
  }

  void Bool(std::string_view key, bool value) { Key(key) += value ? "true" : "false"; }

  void Decimal(std::string_view key, double value) {
    const int64_t thousandths = Ticks(value, 1000);
    absl::StrAppend(&Key(key), thousandths / 1000, ".",
                    absl::Dec(thousandths % 1000, absl::kZeroPad3));
  }

  std::string& Key(std::string_view key) {
    absl::StrAppend(&Next(), "\"", key, "\":");
    return json_;
  }

  void Open(char bracket) { Next() += bracket; }

  // Ready for the next member or item.
  std::string& Next() {
    if (!json_.empty() && json_.back() != '{' && json_.back() != '[') json_ += ',';
    return json_;
  }

  std::string json_;
};

}  // namespace

int64_t Ticks(double seconds, int per_second) {
  return static_cast<int64_t>(std::max(0.0, seconds) * per_second + 1e-3);
}

std::string JoinedText(Transcripts transcripts) {
  std::string text;
  for (const Transcript& transcript : transcripts) {
    if (transcript.text.empty()) continue;
    absl::StrAppend(&text, text.empty() ? "" : SpaceBefore(transcript), transcript.text);
  }
  return text;
}

std::string ResultJson(Transcripts transcripts) { return ResultWriter::Write(transcripts); }

std::string ResultJson(const voice::Event& event) {
  std::string json = absl::StrCat(R"({"turn":)", event.turn, R"(,"event":")",
                                  kEventNames[static_cast<size_t>(event.kind)], R"(","text":)");
  AppendJsonString(event.text, json);
  if (!event.utterances.empty()) {
    const auto append = [](std::string* list, const Transcript& utterance) {
      *list += ResultJson({&utterance, 1});
    };
    absl::StrAppend(&json, R"(,"utterances":[)", absl::StrJoin(event.utterances, ",", append), "]");
  }
  if (event.kind == voice::Event::Kind::kDone) {
    const voice::AnswerEnd& end = event.end;
    absl::StrAppend(&json, R"(,"finish_reason":")", FinishName(end.reason), R"(","prompt_tokens":)",
                    end.usage.prompt_tokens, R"(,"cached_tokens":)", end.usage.cached_tokens,
                    R"(,"output_tokens":)", end.usage.output_tokens, R"(,"dropped_turns":)",
                    end.dropped_turns);
  }
  json += '}';
  return json;
}

}  // namespace parley::serving
