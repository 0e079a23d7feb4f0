#include "speech/boost/booster.h"
#include "speech/fixtures.h"
#include "speech/kaldi/phrase_cache.h"
#include "support/random.h"
#include "support/status.h"

namespace parley::test {
namespace {

using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;
using Words = std::vector<uint32_t>;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

TEST(Phrases, RestrictTheWords) {
  Engine engine(Model(kReal));
  const Transcript heard =
      engine.Hear(Sample(), {.phrases = {"The  MOURNING train\r\n", "", "warm coat", "[unk]"}});
  EXPECT_THAT(heard.text, MatchesRegex(R"(.* mourning train .*\[unk\].* warm coat .*\[unk\].*)"));
  EXPECT_THAT(engine.Hear(Sample(), {.phrases = {"seven", "ticket"}}).text,
              MatchesRegex("((seven|ticket) ?)+"));
  EXPECT_EQ(engine.Hear(Sample(), {.phrases = {SampleText(), "no"}}).text, SampleText());
  EXPECT_EQ(engine.Hear(Sample()).text, SampleText());
}

TEST(Phrases, AreNotRescored) {
  EXPECT_EQ(
      Engine(Model("rescoring")).Hear(Sample(), {.phrases = {SampleText() + " stationed"}}).text,
      SampleText());
}

TEST(Phrases, ThatCannotBeUsedGetAnErrorWithTheCause) {
  const Engine engine(Model(kReal));
  const auto open = [&](const StreamOptions& options) {
    return engine.recognizer->OpenStream(options);
  };
  EXPECT_THAT(open({.phrases = {"gate 42", "the qzxv"}}), Fails(kInvalid, "42, qzxv"));
  for (const char* symbol : {"<eps>", "#0", "<s>"}) {
    EXPECT_THAT(open({.phrases = {symbol}}), Fails(kInvalid, symbol));
  }
  EXPECT_THAT(open({.phrases = {" "}}), Fails(kInvalid, "no words"));
  EXPECT_THAT(open({.phrases = std::vector<std::string>(speech::PhraseCache::kMaxWords + 1, "a")}),
              Fails(kInvalid, "too many words"));
  EXPECT_THAT(open({.boost = {{"qzxv", 1}}}), Fails(kInvalid, "qzxv"));
  EXPECT_THAT(open({.boost = {{"train", 21}}}), Fails(kInvalid, "-20 to 20"));
  EXPECT_THAT(open({.boost = {{"train", NAN}}}), Fails(kInvalid, "nan"));
  EXPECT_THAT(Engine(Model(kStatic)).recognizer->OpenStream({.phrases = {"train"}}),
              Fails(kInvalid, "static HCLG.fst"));
}

TEST(Phrases, AreCompiledOnceWhileTheyAreRecent) {
  speech::PhraseCache cache(Model(kReal)->graph);
  EXPECT_EQ(Must(cache.Restrict({"yes", "no"})), Must(cache.Restrict({"yes", "no"})));
  const auto kept = Must(cache.Boost({{"yes", 1}}));
  const auto dropped = Must(cache.Boost({{"no", 1}}));
  for (size_t i = 0; i < speech::PhraseCache::kMaxSets; ++i) {
    EXPECT_EQ(Must(cache.Boost({{"yes", 1}})), kept);
    Must(cache.Boost({{"maybe", 0.1F * static_cast<float>(i)}}));
  }
  EXPECT_NE(Must(cache.Boost({{"no", 1}})), dropped);
}

TEST(Boost, ChoosesBetweenWordsThatSoundAlikeOnEitherKindOfGraph) {
  for (const char* model : {kReal, kStatic}) {
    SCOPED_TRACE(model);
    Engine engine(Model(model));
    EXPECT_THAT(engine.Hear(Sample(), {.boost = {{"it is called", 6}}}).text,
                HasSubstr("it is called in"));
    EXPECT_THAT(engine.Hear(Sample(), {.boost = {{"oh", 10}}}).text, Not(HasSubstr("oh oh")));
    EXPECT_THAT(engine.Hear(Sample(), {.boost = {{"cold", -20}}}).text, Not(HasSubstr("cold")));
    // A phrase that is only begun earns nothing.
    const Transcript plain = engine.Hear(Sample(), {.alternatives = 1});
    const Transcript begun = engine.Hear(
        Sample(), {.alternatives = 1, .boost = {{"morning paper", 1}, {"mountains again", 1}}});
    EXPECT_EQ(begun.text, plain.text);
    EXPECT_NEAR(begun.alternatives[0].score, plain.alternatives[0].score, 0.9);
  }
}

// Each word earns for the longest phrase that it ends, less the words that a shorter phrase at that
// one's start has earned for already.
float NaiveBonus(const std::map<Words, float>& phrases, const Words& said) {
  float total = 0;
  Words previous;
  for (auto end = said.begin() + 1; end <= said.end(); ++end) {
    auto begin = said.begin();
    while (begin != end && !phrases.contains({begin, end})) ++begin;
    const bool repeated = std::exchange(previous, {begin, end}) == Words(begin, end);
    if (begin == end || repeated) continue;
    auto paid = end - 1;
    while (paid != begin && !phrases.contains({begin, paid})) --paid;
    total += phrases.at({begin, end}) * static_cast<float>(end - paid);
  }
  return total;
}

TEST(Boost, AddsUpAsANaiveModelDoes) {
  for (int seed = 0; seed < 500; ++seed) {
    Random random(seed);
    const auto words = [&](int count, int vocabulary) {
      Words list(count);
      for (uint32_t& word : list) word = random.Int(1, vocabulary);
      return list;
    };
    std::map<Words, float> phrases;
    for (int i = random.Int(1, 6); i > 0; --i) {
      phrases.emplace(words(random.Int(1, 4), 3), random.Real(-2, 5));
    }
    std::vector<speech::Booster::Phrase> list;
    list.reserve(phrases.size());
    for (const auto& [phrase, bonus] : phrases) list.push_back({phrase, bonus});
    const speech::Booster booster(list);

    Words said;
    speech::Booster::Step step;
    float cost = 0;
    for (const uint32_t word : words(30, 4)) {
      said.push_back(word);
      step = booster.Next(step.state, word);
      cost += step.cost;
      ASSERT_NEAR(cost + booster.FinalCost(step.state), -NaiveBonus(phrases, said), 1e-3) << seed;
    }
  }
}

}  // namespace
}  // namespace parley::test
