// The parts of `transcribe` that only read or write text.
#include <array>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cli/common/references.h"
#include "cli/common/word_errors.h"
#include "cli/transcribe/output_formats.h"
#include "cli/transcribe/phrase_files.h"
#include "subtitles/csv.h"
#include "support/status.h"
#include "support/temp_dir.h"

namespace parley::cli {
namespace {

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

std::string Formatted(std::string_view format, const std::vector<Transcript>& utterances) {
  SpoolFile file;
  const Input input = {.file = "f"};
  const auto document = Document::Create({.format = format}, input, file);
  for (const Transcript& utterance : utterances) document->Add(0, utterance);
  document->Finish({.duration = 4000});
  return Drained(*document);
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

TEST(Formats, CsvCellsAreNeverFormulas) {
  for (const auto& [text, cell] : std::initializer_list<std::pair<const char*, const char*>>{
           {"=1+1", "'=1+1"},
           {"+1", "'+1"},
           {"-5 below", "'-5 below"},
           {"@SUM(A1)", "'@SUM(A1)"},
           {"＝1", "'＝1"},
           {"\t\r=1", "  '=1"},
           {"a;=1; \"@b", "a;'=1; \"\"'@b"},
           {"a\n=1", "a =1"},
           {"1-2, \"a\"=b", "1-2, \"\"a\"\"=b"},
           {"\xFFz\xC3", "\uFFFDz\uFFFD"},
           {"", ""}}) {
    EXPECT_EQ(subtitles::CsvCell(text), absl::StrCat("\"", cell, "\""));
  }
  EXPECT_EQ(Formatted("csv", {Spoken("=A1, B2", 1)}), "\"f\",1,1.000,1.200,\"'=A1, B2\"\r\n");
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
