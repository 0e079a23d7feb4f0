#include <malloc.h>

#include <cstring>
#include <limits>
#include <tuple>

#include "absl/strings/str_replace.h"
#include "speech/kaldi_tools.h"
#include "speech/model_copy.h"

namespace parley::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;

TEST(Loading, TakesAllThreeLayouts) {
  for (const char* name : {kReal, "vosk-v1", kStatic}) {
    const auto recognizer = Must(Recognizer::Load(ModelDir(name), TestOptions()));
    EXPECT_EQ(recognizer->info().sample_rate, kRate);
    EXPECT_THAT(recognizer->info().notes, testing::IsEmpty());
    EXPECT_THAT(HearSample(*recognizer).text, MatchesRegex(SamplePattern())) << name;
  }
}

TEST(Loading, IgnoresTheFoldersThatVoskIgnores) {
  const ModelCopy flat("vosk-v1");
  fs::create_directory(flat.path() / "am");
  EXPECT_THAT(HearSample(*Must(flat.Load())).text, MatchesRegex(SamplePattern()));
  const ModelCopy without_ivectors("fbank");
  fs::create_directory(without_ivectors.path() / "ivector");
  EXPECT_TRUE(without_ivectors.Load().ok());
}

TEST(Loading, FindsTheFilesOfAKaldiModelThatWasMoved) {
  const ModelCopy model(kStatic);
  for (const char* name : {"conf/online.conf", "conf/ivector_extractor.conf"}) {
    model.Write(name, absl::StrReplaceAll(model.Read(name),
                                          {{ModelDir(kStatic).string(), "/gone/exp/online"}}));
  }
  EXPECT_THAT(HearSample(*Must(model.Load())).text, MatchesRegex(SamplePattern()));
}

TEST(Loading, TakesAnEightKilohertzModel) {
  const ModelCopy model("fbank");
  model.Write("conf/fbank.conf", "--sample-frequency=8000\n--num-mel-bins=30");
  const auto recognizer = Must(model.Load());
  EXPECT_EQ(recognizer->info().sample_rate, 8000);
  const auto stream = Must(recognizer->OpenStream({}));
  EXPECT_TRUE(stream->Push({.samples = Floats(4080, 9)}).ok());
  EXPECT_DOUBLE_EQ(Must(stream->Push({.samples = Floats(4080, 9), .last = true})).at(0).end, 1.02);
}

TEST(Loading, SaysWhatAModelFolderHolds) {
  const TempDir empty;
  for (const fs::path& path : {empty.path(), empty.path() / "absent", empty.Write("file", "")}) {
    EXPECT_THAT(Recognizer::Load(path, TestOptions()),
                Fails(absl::StatusCode::kNotFound, path.string() + " holds no speech model"));
  }
  EXPECT_THAT(Recognizer::Load(ModelDir("fbank"), TestOptions(Precision::kInt4)), Names("int4"));
}

// The small networks load quickest, so the other parts of a model are tested beside them.
class Damage : public testing::Test {
 protected:
  // An options file that is cut is still an options file, so those can only be missing.
  static void ExpectNamed(const ModelCopy& model, std::initializer_list<std::string> names,
                          std::string_view optional = {}) {
    for (const std::string& name : names) {
      const fs::path original = fs::canonical(model.path() / name);
      const std::string whole = model.Read(name);
      model.Remove(name);
      if (name == optional) {
        EXPECT_THAT(Must(model.Load())->info().notes, ElementsAre(HasSubstr(name)));
      } else {
        EXPECT_THAT(model.Load(), Names(name)) << "missing";
      }
      if (!name.ends_with(".conf")) {
        const bool text = name.ends_with(".txt") || name.ends_with(".int") || whole[0] == ' ';
        const size_t size = whole.size();
        for (const size_t kept : {size_t{0}, size_t{9}, size / 50, size / 2, text ? 1 : size - 3}) {
          model.Write(name, std::string_view(whole).substr(0, kept));
          EXPECT_THAT(model.Load(), Names(name)) << "cut at " << kept;
        }
        model.Write(name, "<!DOCTYPE html>\n<title>Not found</title>\n");
        EXPECT_THAT(model.Load(), Names(name)) << "a web page";
      }
      model.Link(original, name);
    }
    EXPECT_TRUE(model.Load().ok());
  }

  const ModelCopy plain_{"fbank"};
};

TEST_F(Damage, ToTheNetworkOrAStaticGraphIsNamed) {
  ExpectNamed(plain_, {"am/final.mdl", "conf/model.conf", "graph/HCLG.fst", "graph/words.txt"});
  ExpectNamed(ModelCopy("tdnnf"), {"conf/mfcc.conf"});
}

TEST_F(Damage, ToTheIvectorExtractorIsNamed) {
  ExpectNamed(ModelCopy("tdnnf"),
              {"ivector/final.mat", "ivector/final.dubm", "ivector/final.ie",
               "ivector/global_cmvn.stats", "ivector/splice.conf", "ivector/online_cmvn.conf"});
}

TEST_F(Damage, ToALookaheadGraphIsNamed) {
  plain_.Remove("graph/HCLG.fst");
  plain_.Link(ModelDir(kReal) / "graph", "graph");
  ExpectNamed(plain_, {"graph/Gr.fst", "graph/HCLr.fst", "graph/disambig_tid.int"});
}

TEST_F(Damage, ToTheRescoringModelsIsNamed) {
  plain_.Link(ModelDir("rnnlm") / "rescore", "rescore");
  ExpectNamed(plain_, {"rescore/G.fst", "rescore/G.carpa"}, "rescore/G.carpa");
  plain_.Link(ModelDir("rnnlm") / "rnnlm", "rnnlm");
  ExpectNamed(plain_,
              {"rnnlm/final.raw", "rnnlm/feat_embedding.final.mat", "rnnlm/word_feats.txt",
               "rnnlm/special_symbol_opts.conf"},
              "rnnlm/final.raw");
}

// The same n-grams in the older format of G.carpa.
std::string WithoutTokens(const std::string& carpa) {
  const auto after = [&](std::string_view token) { return carpa.find(token) + token.size(); };
  std::string old = carpa.substr(0, 2) + carpa.substr(after("<LmInfo> "), 20);
  for (const auto& [token, count_bytes, width] :
       {std::tuple{"<LmStates> ", 8, 4}, {"<LmUnigram> ", 4, 8}, {"<LmOverflow> ", 4, 8}}) {
    size_t at = after(token) + 1;
    int32_t count = 0;
    std::memcpy(&count, &carpa[at], sizeof count);
    old += '\4' + carpa.substr(at, sizeof count);
    for (at += count_bytes; count > 0; --count, at += width) {
      old += static_cast<char>(width) + carpa.substr(at, width);
    }
  }
  return old;
}

// A sanitizer's heap reads as empty, and its own check finds the leaks.
void ExpectNoLeak(const ModelCopy& model, const std::string& name, std::string_view whole) {
  constexpr int64_t kNoise = 10'000;  // the allocator's own caches
  const auto used = [] { return static_cast<int64_t>(mallinfo().uordblks + mallinfo().hblkhd); };
  for (const size_t kept : {whole.size() / 3, whole.size() * 9 / 10, whole.size() - 3}) {
    model.Write(name, whole.substr(0, kept));
    // The least of several, since the first loads also fill caches.
    int64_t growth = std::numeric_limits<int64_t>::max();
    for (int load = 0; load < 8 && growth >= kNoise; ++load) {
      const int64_t before = used();
      EXPECT_THAT(model.Load(), Names(name));
      growth = std::min(growth, used() - before);
    }
    EXPECT_LT(growth, kNoise) << name << " cut at " << kept;
  }
  model.Write(name, whole);
}

TEST_F(Damage, LeaksNothing) {
  for (const char* part : {"rescore", "rnnlm"}) plain_.Link(ModelDir("rnnlm") / part, part);
  for (const char* name :
       {"am/final.mdl", "graph/HCLG.fst", "rescore/G.fst", "rescore/G.carpa", "rnnlm/final.raw"}) {
    ExpectNoLeak(plain_, name, plain_.Read(name));
  }
  ExpectNoLeak(plain_, "rescore/G.carpa", WithoutTokens(plain_.Read("rescore/G.carpa")));
  EXPECT_TRUE(plain_.Load().ok());

  const ModelCopy lookahead("fbank");
  lookahead.Remove("graph/HCLG.fst");
  lookahead.Link(ModelDir(kReal) / "graph", "graph");
  for (const char* name : {"graph/Gr.fst", "graph/HCLr.fst"}) {
    ExpectNoLeak(lookahead, name, lookahead.Read(name));
  }
}

TEST_F(Damage, BetweenALayersWeightsAndItsEndLeaksNothing) {
  const std::string network = ModelCopy(kReal).Read("am/final.mdl");
  ExpectNoLeak(plain_, "am/final.mdl", network.substr(0, network.rfind("<BiasParams>") + 8));
}

TEST_F(Damage, AroundTheSizesOfAnNgramGraphIsNamed) {
  const Workshop shop;
  shop.Write("words", "<eps> 0\nword 1\n");
  shop.Write("text", "0 1 word word\n1\n");
  // Only the type and the version set an n-gram graph's header and symbols apart from these.
  std::string graph =
      shop.Run("fstcompile --isymbols=words --osymbols=words --keep_isymbols --keep_osymbols text");
  graph.replace(graph.find("vector") - 4, 10, std::string("\5\0\0\0ngram", 9));
  graph[graph.find("standard") + 8] = 4;
  const size_t sizes = graph.rfind("word") + 4 + sizeof(int64_t);
  graph.resize(sizes);
  plain_.Link(ModelDir("rnnlm") / "rescore", "rescore");
  for (size_t kept = sizes - 8; kept <= sizes + 28; kept += 4) {
    plain_.Write("rescore/G.fst", (graph + std::string(28, '\0')).substr(0, kept));
    EXPECT_THAT(plain_.Load(), Names("not a whole OpenFst graph")) << kept;
  }
}

TEST_F(Damage, ToOptionalFilesIsNamed) {
  for (const char* name : {"graph/phones/word_boundary.int", "am/global_cmvn.stats"}) {
    const ModelCopy model("fbank");
    const std::string whole = model.Read(name);
    for (const size_t kept : {size_t{0}, size_t{5}, whole.size() / 2}) {
      model.Write(name, whole.substr(0, kept));
      EXPECT_THAT(model.Load(), Names(name)) << "cut at " << kept;
    }
  }
}

TEST(Mismatch, NamesTheFile) {
  const auto with = [](const char* base, const char* name, std::string_view contents) {
    const ModelCopy model(base);
    model.Write(name, contents);
    return model.Load();
  };
  const Workshop shop;
  const ModelCopy real(kReal);
  const auto graph = [&](const char* text) {
    shop.Write("graph", text);
    return with("fbank", "graph/HCLG.fst", shop.Run("fstcompile graph"));
  };
  EXPECT_THAT(graph("0 1 999999 1\n1\n"), Names("HCLG.fst does not fit"));
  EXPECT_THAT(graph("0 1 1 999999\n1\n"), Names("words.txt does not fit"));
  EXPECT_THAT(graph("0 1 0 0\n1 0 0 0\n1\n"), Names("HCLG.fst has a cycle"));
  EXPECT_THAT(graph(""), Names("HCLG.fst"));
  EXPECT_THAT(with("fbank", "am/final.mdl", real.Read("am/final.mdl")),
              Names("fbank.conf gives 30"));
  EXPECT_THAT(with("fbank", "am/final.mdl", real.Read("ivector/final.ie")), Names("am/final.mdl"));
  EXPECT_THAT(with("fbank", "conf/fbank.conf", "--num-mel-bins=31"), Names("global_cmvn.stats"));
  EXPECT_THAT(with("tdnnf", "ivector/splice.conf", "--left-context=1"), Names("final.mat"));
  EXPECT_THAT(
      with("tdnnf", "ivector/final.dubm",
           "<DiagGMM> <WEIGHTS> [ 1 ]\n<MEANS_INVVARS> [ 0 ]\n<INV_VARS> [ 1 ]\n</DiagGMM> "),
      Names("final.dubm does not fit"));

  const ModelCopy model("tdnnf");
  model.Remove("ivector");
  EXPECT_THAT(model.Load(), Names("ivector/final.ie"));
}

TEST(Mismatch, OfTheRnnlmNamesTheFile) {
  const ModelCopy model("fbank");
  model.Link(ModelDir("rnnlm") / "rnnlm", "rnnlm");
  EXPECT_THAT(Must(model.Load())->info().notes, ElementsAre(HasSubstr("rescore/")));

  model.Link(ModelDir("rnnlm") / "rescore", "rescore");
  const std::string features = model.Read("rnnlm/word_feats.txt");
  model.Write("rnnlm/word_feats.txt", features.substr(0, features.find('\n', 5000) + 1));
  EXPECT_THAT(model.Load(), Names("word_feats.txt does not fit"));
}

TEST(GraphCache, IsRebuiltWhenDamagedAndOptionalWhenItCannotBeWritten) {
  const TempDir cache;
  const auto load = [&](const fs::path& folder) {
    return Must(Recognizer::Load(ModelDir("fbank"), {.cache_dir = folder}));
  };
  const std::string wanted = Dump({HearSample(*load(cache.path()))});
  const fs::path entry = fs::directory_iterator(cache.path() / "derived")->path();
  const auto size = fs::file_size(entry);
  fs::resize_file(entry, size / 2);
  EXPECT_EQ(Dump({HearSample(*load(cache.path()))}), wanted);
  EXPECT_EQ(fs::file_size(entry), size);

  const auto uncached = load(cache.Write("not a folder", ""));
  EXPECT_THAT(uncached->info().notes, ElementsAre(HasSubstr("PARLEY_CACHE")));
  EXPECT_EQ(Dump({HearSample(*uncached)}), wanted);
}

}  // namespace
}  // namespace parley::test
