// The parts of `transcribe` that only read or write text.
#include <array>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cli/common/references.h"
#include "cli/common/word_errors.h"
#include "cli/transcribe/output_formats.h"
#include "cli/transcribe/phrase_files.h"
#include "subtitles/cues.h"
#include "support/status.h"
#include "support/temp_dir.h"

namespace parley::cli {
namespace {

using subtitles::Cue;
using subtitles::kMaxCueLineCharacters;
using subtitles::kMaxCueSeconds;
using subtitles::MakeCues;
using test::Fails;
using test::Must;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::Pair;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

std::mt19937 Seeded() { return std::mt19937(1); }  // NOLINT(bugprone-random-generator-seed)

template <typename Source>
std::string Drained(Source& source) {
  std::string all;
  const absl::Status status = source.Drain([&](std::string_view bytes) {
    all += bytes;
    return absl::OkStatus();
  });
  EXPECT_EQ(status, absl::OkStatus());
  return all;
}

TEST(Spool, KeepsTheBytesOfSpoolsThatShareAFileApart) {
  std::mt19937 random = Seeded();
  SpoolFile file;
  std::array<Spool, 3> spools = {Spool(file), Spool(file), Spool(file)};
  std::array<std::string, 3> expected;
  for (int step = 0; step < 400; ++step) {
    const size_t i = random() % spools.size();
    const std::string bytes = absl::StrCat(step, std::string(random() % 40'000, 'a' + step % 26));
    spools[i].Append(bytes);
    expected[i] += bytes;
    if (random() % 8 == 0) {
      ASSERT_TRUE(Drained(spools[i]) == std::exchange(expected[i], {})) << step;
    }
  }
}

TEST(Subtitles, KeepEveryWordWithinTheLimitsOfACue) {
  std::mt19937 random = Seeded();
  for (int round = 0; round < 100; ++round) {
    Transcript utterance;
    std::vector<std::string> words;
    for (int left = 1 + random() % 80; left > 0; --left) {
      const double start = utterance.end + (random() % 8 == 0 ? random() % 200 / 100.0 : 0);
      utterance.end = start + 0.03 * (1 + random() % 30);
      words.emplace_back(1 + random() % 12, 'a' + left % 26);
      utterance.words.push_back({words.back(), start, utterance.end});
    }
    std::vector<std::string> lines;
    double shown_until = 0;
    for (const Cue& cue : MakeCues(utterance, 0)) {
      EXPECT_LE(shown_until, cue.start);
      EXPECT_LT(cue.start, cue.end);
      EXPECT_LE(cue.end, cue.start + kMaxCueSeconds);
      EXPECT_LE(cue.lines.size(), 2);
      for (const std::string& line : cue.lines) EXPECT_LE(line.size(), kMaxCueLineCharacters);
      lines.insert(lines.end(), cue.lines.begin(), cue.lines.end());
      shown_until = cue.end;
    }
    EXPECT_EQ(shown_until, utterance.end);
    EXPECT_EQ(absl::StrJoin(lines, " "), absl::StrJoin(words, " "));
  }
}

// Each word takes 0.1 s. One that starts with + is attached.
Transcript Spoken(std::string_view words, double start = 0) {
  Transcript utterance = {.final = true, .start = start, .end = start};
  for (std::string_view word : absl::StrSplit(words, ' ')) {
    const bool attached = absl::ConsumePrefix(&word, "+");
    absl::StrAppend(&utterance.text, utterance.text.empty() || attached ? "" : " ", word);
    utterance.words.push_back({.text = std::string(word),
                               .start = utterance.end,
                               .end = utterance.end + 0.1,
                               .attached = attached});
    utterance.end += 0.1;
  }
  return utterance;
}

// With a bar between the lines of a cue.
std::vector<std::string> CuesOf(std::string_view words) {
  std::vector<std::string> cues;
  for (const Cue& cue : MakeCues(Spoken(words), 0)) cues.push_back(absl::StrJoin(cue.lines, "|"));
  return cues;
}

TEST(Subtitles, BreakAtPunctuation) {
  EXPECT_THAT(
      CuesOf("He said \"go home.\" Then the two of them and Mr. Smith walked on, and "
             "nobody spoke a word."),
      ElementsAre("He said \"go home.\"",
                  "Then the two of them and Mr. Smith|walked on, and nobody spoke a word."));
  EXPECT_THAT(CuesOf("When the rain stops, we can all go down to the sea."),
              ElementsAre("When the rain stops,|we can all go down to the sea."));
  EXPECT_THAT(CuesOf("Il a quand même demandé enfin « pourquoi pas nous deux » encore"),
              ElementsAre("Il a quand même demandé enfin|« pourquoi pas nous deux » encore"));
}

TEST(Subtitles, JoinAttachedWordsAndCountWideCharactersTwice) {
  EXPECT_THAT(
      CuesOf("早上 +的 +火车 +七点 +离开 +车站， +请 +带上 +车票 +和 +一件 +暖和 +的 +外套。"),
      ElementsAre("早上的火车七点离开车站，|请带上车票和一件暖和的外套。"));
}

std::string Formatted(std::string_view format, const std::vector<Transcript>& utterances) {
  SpoolFile file;
  const Input input = {.file = "f"};
  const auto document = Document::Create({.format = format}, input, file);
  for (const Transcript& utterance : utterances) document->Add(0, utterance);
  document->Finish({.duration = 5.5});
  return Drained(*document);
}

TEST(Subtitles, LeaveTimeToReadAnUtteranceThatEndsWithItsLastWord) {
  EXPECT_EQ(
      Formatted("vtt", {Spoken("Yes."), Spoken("No.", 0.5), Spoken("Why?", 5)}),
      "WEBVTT\n\n00:00:00.000 --> 00:00:00.500\nYes.\n\n00:00:00.500 --> 00:00:01.500\nNo.\n\n"
      "00:00:05.000 --> 00:00:05.500\nWhy?\n\n");
}

TEST(Formats, JsonNamesTheLanguageAndAttachedWords) {
  std::vector<Transcript> utterances = {Spoken("你 +好"), Spoken("Hi.", 1)};
  utterances[0].language = "zh";
  utterances[1].language = "en";
  const std::string json = Formatted("json", utterances);
  for (const char* part : {R"("language":"zh","text":"你好 Hi.")", R"(1.0,"attached":true})",
                           R"("text":"你好"})", R"("text":"Hi.","language":"en"})"}) {
    EXPECT_THAT(json, ::testing::HasSubstr(part));
  }
}

TEST(Formats, KeepWordsAsText) {
  const std::string word = R"(<b>a&t-->{\"})";
  const auto format = [&](std::string_view name) {
    return Formatted(
        name, {{.final = true, .end = 4000, .text = word, .words = {{word, 3599.9996, 3600.2}}}});
  };
  EXPECT_EQ(format("vtt"),
            "WEBVTT\n\n01:00:00.000 --> 01:00:01.000\n&lt;b&gt;a&amp;t--&gt;{\\\"}\n\n");
  EXPECT_EQ(format("srt"), "1\n01:00:00,000 --> 01:00:01,000\n‹b›a&t--›(∖\")\n\n");
  EXPECT_THAT(format("json"), ::testing::HasSubstr(R"("text":"<b>a&t-->{\\\"}","words")"));
}

TEST(WordErrors, CountEachKind) {
  const auto count = [](std::string_view reference, std::string_view text) {
    WordAligner aligner(reference);
    aligner.Add(text);
    return aligner.errors();
  };
  EXPECT_THAT(count("a b c d e f", "x a b y d f"), FieldsAre(6, 1, 1, 1));
  EXPECT_THAT(count("a b", ""), FieldsAre(2, 0, 2, 0));
  EXPECT_THAT(count("", "a b"), FieldsAre(0, 0, 0, 2));
  EXPECT_THAT(count("“ÉTÉ, it’s well-known!” [noise]", "e\u0301té it's well known <unk>"),
              FieldsAre(4, 0, 0, 0));
}

TEST(PhraseFiles, AreReadAsPeopleSaveThem) {
  const test::TempDir dir;
  for (const char* text : {"[unk]\nit's on", "\xEF\xBB\xBF[unk]\r\n\r\n it’s\u00a0on \r\n",
                           "[unk];;\n;;\n\"it's on\";;\n", "# commands\n[unk]\nit's  on\n",
                           "[\n\"[unk]\",\r\n \"it's on\"]"}) {
    EXPECT_THAT(Must(ReadPhrases(dir.Write("p", text))), ElementsAre("[unk]", "it's on")) << text;
  }
  for (const char* text :
       {"a b 2.5\nc", "a b\t2,5\r\nc\t\r\n", "\"a b\";\"2,5\"\n\"c\";\n", "a b,\"2,5\"\nc,3",
        "a b: 2.5\nc", "sep=;\na b;2,5\nc", "# names\n// more\n{\"a b\": 2.5, \"c\": 3}\n"}) {
    EXPECT_THAT(Must(ReadBoosts(dir.Write("b", text))), ElementsAre(Pair("a b", 2.5), Pair("c", 3)))
        << text;
  }
  EXPECT_THAT(ReadPhrases(dir.Write("p", "\n")), Fails(kInvalid, "no phrases"));
  EXPECT_THAT(ReadPhrases(dir.Write("p", R"(["a", 1])")), Fails(kInvalid, "JSON list"));
  EXPECT_THAT(ReadBoosts(dir.Write("b", "a\n\nroute 66")), Fails(kInvalid, "line 3"));
  for (const char* text : {"a\tNaN", "a\tabout\t2", "a;high"}) {
    EXPECT_THAT(ReadBoosts(dir.Write("b", text)), Fails(kInvalid, "only a number")) << text;
  }
  EXPECT_THAT(ReadBoosts(dir.Write("b", "\t2.5")), Fails(kInvalid, "needs a phrase"));
  EXPECT_THAT(ReadBoosts(dir.Write("b", "a 1\na 2")), Fails(kInvalid, "another weight"));
}

TEST(References, AreMatchedByKeyOrName) {
  const test::TempDir dir;
  const auto inputs = ListInputs(std::vector<std::string>{"x/a.wav", "y/my b.wav", "C.wav", "d"});
  const auto read = [&](const char* text) { return ReadReferences(dir.Write("r", text), inputs); };
  EXPECT_THAT(Must(read("A other\n\"a\";\"one\"\nmy_b two\nc.WAV\nz unused")),
              ElementsAre("one", "two", "", std::nullopt));
  EXPECT_THAT(Must(read("y/my b.wav\ttwo"))[1], ::testing::Optional(::testing::EndsWith("two")));
  EXPECT_THAT(read("a one\na two"), Fails(kInvalid, "line 2"));
  EXPECT_THAT(read("z one"), Fails(kInvalid, "such as a"));
  EXPECT_THAT(read("a caf\xe9"), Fails(kInvalid, "UTF-8"));
}

}  // namespace
}  // namespace parley::cli
