#include <cmath>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "subtitles/writer.h"
#include "support/random.h"

namespace parley::subtitles {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

// Each word takes `seconds`. One that starts with + is attached.
Transcript Spoken(std::string_view words, double start = 0, double seconds = 0.35) {
  Transcript utterance = {.final = true, .start = start, .end = start};
  for (std::string_view word : absl::StrSplit(words, ' ')) {
    const bool attached = absl::ConsumePrefix(&word, "+");
    utterance.words.push_back({.text = std::string(word),
                               .start = utterance.end,
                               .end = utterance.end + seconds,
                               .attached = attached});
    utterance.end += seconds;
  }
  return utterance;
}

std::vector<Cue> ParseSrt(std::string_view srt) {
  const auto ms = [](const std::string& clock) {
    const auto part = [&](size_t at) { return std::stoll(clock.substr(at)); };
    return ((part(0) * 60 + part(3)) * 60 + part(6)) * 1000 + part(9);
  };
  std::vector<Cue> cues;
  for (const std::string_view block : absl::StrSplit(srt, "\n\n", absl::SkipEmpty())) {
    const std::vector<std::string> lines = absl::StrSplit(block, '\n');
    EXPECT_EQ(lines.at(0), absl::StrCat(cues.size() + 1));
    cues.push_back({ms(lines.at(1)), ms(lines[1].substr(17)), {lines.begin() + 2, lines.end()}});
  }
  return cues;
}

std::vector<Cue> CuesOf(const std::vector<Transcript>& utterances,
                        const SubtitleLayout& layout = {}, double duration = 3600) {
  Writer writer(SubtitleFormat::kSrt, false, layout);
  std::string srt;
  for (const Transcript& utterance : utterances) srt += writer.Add(utterance);
  return ParseSrt(srt + writer.Finish(duration));
}

// With a bar between the lines of a cue.
std::vector<std::string> TextsOf(const std::vector<Transcript>& utterances,
                                 const SubtitleLayout& layout = {}) {
  std::vector<std::string> texts;
  for (const Cue& cue : CuesOf(utterances, layout)) texts.push_back(absl::StrJoin(cue.lines, "|"));
  return texts;
}

TEST(Subtitles, BreakAtPunctuation) {
  EXPECT_THAT(
      TextsOf({Spoken("He said \"go home.\" Then the two of them and Mr. Smith walked on, "
                      "and nobody spoke a word.")}),
      ElementsAre("He said \"go home.\"",
                  "Then the two of them and Mr. Smith|walked on, and nobody spoke a word."));
  EXPECT_THAT(TextsOf({Spoken("When the rain stops, we can all go down to the sea.")}),
              ElementsAre("When the rain stops,|we can all go down to the sea."));
  EXPECT_THAT(TextsOf({Spoken("Il a quand même demandé enfin « pourquoi pas nous deux » encore")}),
              ElementsAre("Il a quand même demandé enfin|« pourquoi pas nous deux » encore"));
}

TEST(Subtitles, EndAtSentencesThatLookLikeAbbreviations) {
  for (const char* first : {"She says so, and so do I.", "All that he said was No.",
                            "The train leaves at 7.", "We saw all of it on TV."}) {
    EXPECT_THAT(TextsOf({Spoken(absl::StrCat(first, " Then we all went home."))}),
                ElementsAre(first, "Then we all went home."));
  }
}

TEST(Subtitles, JoinAttachedWordsAndCountWideCharactersTwice) {
  EXPECT_THAT(
      TextsOf({Spoken(
          "早上 +的 +火车 +七点 +离开 +车站， +请 +带上 +车票 +和 +一件 +暖和 +的 +外套。")}),
      ElementsAre("早上的火车七点离开车站，|请带上车票和一件暖和的外套。"));
}

TEST(Subtitles, KeepANameOnOneLineWhereverItFalls) {
  for (const char* name :
       {"Prof. Green", "Dr. Brown", "(Mrs. Dalloway)", "St. Louis", "J. R. R. Tolkien",
        "J.K. Rowling", "É. Zola", "А. С. Пушкин", "z. B. Äpfel", "e.g. Paris", "No. 10",
        "3. Oktober,", "3.5 km", "20 %", "$ 5", "New York City", "Ludwig van der Waals",
        "mister smith", "pourquoi ?"}) {
    std::string before = "so";
    for (int count = 0; count < 40; ++count, before += count % 3 == 0 ? " and" : " then") {
      const Transcript utterance =
          Spoken(absl::StrCat(before, " ", name, " came up in the talk that we had there"));
      for (const SubtitleLayout& layout : {SubtitleLayout(), SubtitleLayout{24, 1}}) {
        ASSERT_THAT(TextsOf({utterance}, layout), Contains(HasSubstr(name)));
      }
    }
  }
}

TEST(Subtitles, SpanUtterances) {
  EXPECT_THAT(TextsOf({Spoken("We asked Prof."), Spoken("Green about it.", 2.3)}),
              ElementsAre("We asked Prof. Green about it."));
  EXPECT_THAT(TextsOf({Spoken("Tuesday,", 0, 0.6), Spoken("August 18th.", 1.1)}),
              ElementsAre("Tuesday, August 18th."));
  EXPECT_THAT(TextsOf({Spoken("We asked him"), Spoken("about it.", 1.1), Spoken("No", 2.9)}),
              ElementsAre("We asked him about it.", "No"));
}

TEST(Subtitles, StayLongEnoughToReadWherePausesAllow) {
  const char* const quick = "It takes two seconds to read this.";
  EXPECT_THAT(
      CuesOf({Spoken("Yes.", 0, 0.1), Spoken("No.", 0.2, 0.1), Spoken(quick, 5, 0.1),
              Spoken(quick, 10, 0.1), Spoken("Why?", 11.8, 0.1)},
             {}, 12.5),
      ElementsAre(FieldsAre(0, 1000, ElementsAre("Yes. No.")), FieldsAre(5000, 7000, testing::_),
                  FieldsAre(10'000, 11'800, testing::_), FieldsAre(11'800, 12'500, testing::_)));
}

TEST(Subtitles, ComeWithEachUtteranceIfLive) {
  Writer writer(SubtitleFormat::kVtt, true);
  EXPECT_EQ(writer.Add(Spoken("Ask Dr.", 1), 2),
            "WEBVTT\n\n00:00:01.000 --> 00:00:01.700\n[2] Ask Dr.\n\n");
  EXPECT_EQ(writer.Finish(9), "");
}

TEST(Subtitles, TakeWordsWithoutTextOrLength) {
  const Transcript utterance = {
      .words = {{"a\n\nb", 1, 1}, {"\n", 1, 1}, {"", 1, 1}, {"cccc", 1, 0.5}, {"dd", 0.9, 1}}};
  EXPECT_THAT(CuesOf({utterance}, {3, 1}), ElementsAre(FieldsAre(1000, 1001, ElementsAre("a  b")),
                                                       FieldsAre(1001, 1002, ElementsAre("cccc")),
                                                       FieldsAre(1002, 2000, ElementsAre("dd"))));
}

// Words of lower-case letters, some with punctuation, and names that start with "Dr.".
std::vector<Word> RandomWords(test::Random& random) {
  std::vector<Word> words;
  const int pause_odds = random.Flip() ? 8 : 500;
  int ms = 0;
  for (int left = random.Int(1, 400); left > 0; --left) {
    std::string text(random.Int(1, 9), 'a' + left % 26);
    const bool named = !words.empty() && words.back().text == "Dr.";
    if (named) {
      text.insert(0, "N").append("n");
    } else if (left > 1 && random.Int(0, 20) == 0) {
      text = "Dr.";
    } else if (random.Int(0, 8) == 0) {
      text += random.Flip() ? "," : "?";
    }
    if (!named && random.Int(0, pause_odds) == 0)
      ms += random.Int(0, random.Flip() ? 1500 : 12'000);
    const int start = std::exchange(ms, ms + random.Int(30, 700));
    words.push_back({text, start / 1000.0, ms / 1000.0});
  }
  return words;
}

void ExpectGoodCues(const std::vector<Cue>& cues, const std::vector<Word>& words,
                    const SubtitleLayout& layout, std::string_view label) {
  const auto ms = [](double seconds) { return std::llround(seconds * 1000); };
  size_t next = 0;
  for (size_t i = 0; i < cues.size(); ++i) {
    const Cue& cue = cues[i];
    const std::string text = absl::StrJoin(cue.lines, " ");
    ASSERT_LE(std::ssize(cue.lines), layout.max_lines) << text;
    for (const std::string& line : cue.lines) {
      ASSERT_LE(std::ssize(line), layout.max_line_width) << line;
      ASSERT_FALSE(line.ends_with("Dr.")) << text;
    }
    ASSERT_EQ(cue.start_ms, ms(words.at(next).start)) << text;
    const size_t first = next;
    for (const std::string_view word : absl::StrSplit(text.substr(label.size()), ' ')) {
      ASSERT_EQ(word, words.at(next).text);
      ASSERT_TRUE(next == first || words[next].start - words[next - 1].end <= 1) << text;
      ++next;
    }
    const int64_t limit = i + 1 < cues.size() ? cues[i + 1].start_ms : INT64_MAX;
    const int64_t reading = ms(std::clamp(text.size() / 17.0, 1.0, 7.0));
    const int64_t wanted = std::max<int64_t>(ms(words[next - 1].end), cue.start_ms + reading);
    ASSERT_NEAR(cue.end_ms, std::min(wanted, limit), 1) << text;
    ASSERT_LE(cue.end_ms, std::min(limit, cue.start_ms + 7000)) << text;
  }
  ASSERT_EQ(next, words.size());
}

TEST(Subtitles, KeepEveryWordWithinTheLimitsHoweverUtterancesAreCut) {
  test::Random random(1);
  for (int round = 0; round < 100; ++round) {
    SCOPED_TRACE(round);
    const SubtitleLayout layout = {random.Int(20, 60), random.Int(1, 3)};
    std::map<int, std::vector<Word>> words;
    std::multimap<double, std::pair<int, Transcript>> utterances;
    for (int channel = random.Int(1, 3); channel > 0; --channel) {
      Transcript* utterance = nullptr;
      for (const Word& word : words[channel] = RandomWords(random)) {
        if (utterance == nullptr || random.Int(0, 12) == 0) {
          utterance = &utterances.insert({word.start, {channel, {}}})->second.second;
        }
        utterance->words.push_back(word);
      }
    }
    Writer writer(SubtitleFormat::kSrt, false, layout);
    std::string srt;
    for (const auto& [start, one] : utterances) srt += writer.Add(one.second, one.first);
    const std::vector<Cue> cues = ParseSrt(srt + writer.Finish(36'000));
    ASSERT_TRUE(std::ranges::is_sorted(cues, {}, &Cue::start_ms));

    for (const auto& [channel, said] : words) {
      const std::string label = absl::StrCat("[", channel, "] ");
      std::vector<Cue> own = cues;
      std::erase_if(own, [&](const Cue& cue) { return !cue.lines[0].starts_with(label); });
      ASSERT_NO_FATAL_FAILURE(ExpectGoodCues(own, said, layout, label));

      Writer at_once(SubtitleFormat::kSrt, false, layout);
      const std::string start = at_once.Add({.words = said}, channel);
      ASSERT_TRUE(std::ranges::equal(own, ParseSrt(start + at_once.Finish(36'000)), {}, &Cue::lines,
                                     &Cue::lines));
    }
  }
}

TEST(Subtitles, HoldFewWordsOfEndlessSpeechBesideASilentChannel) {
  Writer writer(SubtitleFormat::kSrt);
  writer.Add(Spoken("Hello."), 1);
  size_t written = 0;
  for (size_t said = 1; said <= 2000; ++said) {
    written += std::ranges::count(writer.Add(Spoken("xo", said * 0.35), 2), 'x');
    ASSERT_LE(said - written, CueCutter::kMaxHeldWords);
  }
}

}  // namespace
}  // namespace parley::subtitles
