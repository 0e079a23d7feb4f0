#include "base/errors.h"
#include "json/text.h"
#include "serving/harness.h"

namespace parley::test {
namespace {

using absl::StatusCode;
using serving::DataType;
using Request = serving::InferRequest;
using serving::Tensor;
using testing::ElementsAre;
using testing::HasSubstr;

auto Invalid(const char* text) { return Fails(StatusCode::kInvalidArgument, text); }

Request Asking(std::vector<std::string> outputs, Request request) {
  request.outputs = std::move(outputs);
  return request;
}

Request With(std::string name, serving::Parameter value, Request request) {
  request.parameters.emplace_back(std::move(name), std::move(value));
  return request;
}

Tensor Audio(std::string_view bytes) {
  Tensor tensor{.name = "AUDIO", .type = DataType::kBytes, .shape = {1, 1}};
  serving::AppendBytesElement(bytes, tensor.data);
  return tensor;
}

Tensor Count(int32_t count) {
  return {.name = "WAV_DATA_DIM",
          .type = DataType::kInt32,
          .shape = {1, 1},
          .data = {reinterpret_cast<const char*>(&count), sizeof(count)}};
}

TEST(SpeechModel, AsksTheEngineOnlyForWhatTheOutputsNeed) {
  Harness h;
  EXPECT_TRUE(h.Ask(Asking({"CTM"}, Chunk(1U, kStart, {1}))).outputs.empty());
  h.Ask(Asking({"TEXT"}, Chunk(1U, 0, {2})));
  EXPECT_EQ(h.Ask(Asking({}, Chunk(1U, 0, {3}))).outputs.size(), 2);
  EXPECT_EQ(h.Ask(Asking({"TEXT", "CTM", "TEXT"}, Chunk(1U, kEnd, {4}))).outputs.size(), 2);
  EXPECT_EQ(Output(h.Ask(Asking({"RAW_LATTICE"}, Chunk({}, 0, {5}))), "RAW_LATTICE"), "<5>");

  const auto& chunks = h.engine.chunks;
  EXPECT_EQ(chunks[0].partial, Partial::kNone);
  EXPECT_EQ(chunks[1].partial, Partial::kText);
  EXPECT_EQ(chunks[2].partial, Partial::kWords);
  EXPECT_FALSE(chunks[3].lattice);
  EXPECT_EQ(h.engine.streams[0].work_class, WorkClass::kLiveAudio);
  EXPECT_EQ(h.engine.streams[1].work_class, WorkClass::kFiles);
}

TEST(SpeechModel, AnswersATypedRequestWithTranscripts) {
  Harness h;
  const auto responses =
      h.SendTyped({.sequence_id = 1U,
                   .start = true,
                   .body = serving::Recognition{.setup = {.options = {.segments = true}},
                                                .audio = std::vector<float>{1, -1, 2},
                                                .partial = Partial::kText}});
  h.executor.RunAll();
  std::vector<std::string> seen;
  for (const serving::Response& response : *responses) {
    const auto& transcript = std::get<Transcript>(response.event);
    seen.push_back(absl::StrCat(response.final, "|", transcript.final, "|", transcript.text));
  }
  EXPECT_THAT(seen, ElementsAre("0|1|1", "1|0|2"));
  EXPECT_EQ(h.model->statistics().Read().success.count, 1);
}

TEST(SpeechModel, BlamesABadFileByTheProtocolsNameForIt) {
  Harness h;
  const auto responses =
      h.SendTyped({.body = serving::Recognition{.setup = {.is_file = true, .audio_field = "clip"},
                                                .audio = std::string(400, 'x')}});
  h.executor.RunAll();
  EXPECT_EQ(BlamedField(responses->at(0).status), "clip");
}

TEST(SpeechModel, RefusesAnotherKindOfRequest) {
  Harness h;
  EXPECT_THAT(h.SendTyped({.body = serving::Generation()})->at(0).status,
              Fails(StatusCode::kInternal, "kind of request"));
  EXPECT_EQ(h.table->open_sequences(), 0);
}

TEST(SpeechModel, WritesCtmWithAnyIdAsOneField) {
  Harness h;
  const auto ctm = [&](serving::SequenceId id) {
    return Output(h.Ask(Asking({"CTM"}, Chunk(std::move(id), kStart | kEnd, {5, 6}))), "CTM");
  };
  EXPECT_EQ(ctm(~uint64_t{0}),
            "18446744073709551615 0 0.00 0.10 5 1.00\n18446744073709551615 0 0.10 0.10 6 1.00\n");
  EXPECT_EQ(ctm("a b\n"), "a_b_ 0 0.00 0.10 5 1.00\na_b_ 0 0.10 0.10 6 1.00\n");
}

TEST(SpeechModel, SendsEachClosedUtteranceAndStillAnswersTheChunk) {
  Harness h;
  const auto responses =
      h.Send(With("segments", true, Asking({"TEXT", "CTM"}, Chunk(1U, kStart, {1, -1, 2, -1, 3}))));
  h.executor.RunAll();
  std::vector<std::string> seen;
  for (const serving::InferResponse& response : *responses) {
    seen.push_back(
        absl::StrCat(response.final, "|", Output(response), "|", Output(response, "CTM")));
  }
  EXPECT_THAT(
      seen, ElementsAre("0|1|1 0 0.00 0.10 1 1.00\n", "0|2|1 1 0.20 0.10 2 1.00\n", "1|3|(none)"));
  EXPECT_EQ(Output(h.Ask(With("finalize", true, Chunk(1U, 0, {4})))), "3 4");
  EXPECT_EQ(Output(h.Ask(Chunk(1U, kEnd, {5}))), "5");
}

TEST(SpeechModel, JoinsUtterancesForACallerThatTakesOneResponse) {
  Harness h;
  Request request = With("segments", "true", Asking({}, Chunk({}, 0, {1, -1, 2})));
  request.unary = true;
  const auto responses = h.Send(request);
  h.executor.RunAll();
  ASSERT_EQ(responses->size(), 1);
  EXPECT_EQ(Output(responses->front()), "1 2");
  EXPECT_EQ(Output(responses->front(), "CTM"), "0 0 0.00 0.10 1 1.00\n0 1 0.20 0.10 2 1.00\n");
  EXPECT_THAT(Output(responses->front(), "RESULT"), HasSubstr(R"("segments":[{"final":true)"));
}

TEST(SpeechModel, WritesResultAsJson) {
  Harness h;
  EXPECT_EQ(Output(h.Ask(With("sampel_rate", 8000, Asking({}, Chunk({}, 0, {7})))), "RESULT"),
            R"({"final":true,"endpoint":false,"segment":0,"start":0.000,"end":0.100,"text":"7",)"
            R"("words":[{"word":"7","start":0.000,"end":0.100,"confidence":1.000,"settled":true}],)"
            R"("alternatives":[],)"
            R"("warnings":["the parameter \"sampel_rate\" is unknown and had no effect"]})");
  std::string json;
  AppendJsonString("é\xFF\n", json);
  EXPECT_EQ(json, "\"é\xEF\xBF\xBD\\n\"");
}

TEST(SpeechModel, PassesOnTheStreamParameters) {
  Harness h;
  Request request = Chunk(1U, kStart, {1});
  request.parameters = {{"sample_rate", 8000.0},
                        {"endpoint_silence_ms", "300"},
                        {"alternatives", int64_t{3}},
                        {"phrases", R"(["a b", "[unk]"])"},
                        {"boost", R"({"a": 2.5})"},
                        {"language", "en"},
                        {"task", "Translate"},
                        {"prompt", "Hi."},
                        {"beam_size", "2"}};
  const auto responses = h.Send(request);
  EXPECT_TRUE(h.engine.streams.empty()) << "phrases are compiled on the caller's thread";
  h.executor.RunAll();
  const StreamOptions& options = h.engine.streams.at(0);
  EXPECT_EQ(options.sample_rate, 8000);
  EXPECT_EQ(options.endpoint_silence_ms, 300);
  EXPECT_EQ(options.alternatives, 3);
  EXPECT_THAT(options.phrases, ElementsAre("a b", "[unk]"));
  EXPECT_EQ(options.boost.at("a"), 2.5);
  EXPECT_EQ(options.language, "en");
  EXPECT_TRUE(options.translate);
  EXPECT_EQ(options.prompt, "Hi.");
  EXPECT_EQ(options.beam_size, 2);
  h.Ask(With("live", false, Chunk(2U, kStart, {1})));
  EXPECT_EQ(h.engine.streams.at(1).work_class, WorkClass::kFiles);
}

TEST(SpeechModel, RefusesBadParametersByName) {
  Harness h;
  const std::vector<std::pair<std::string, serving::Parameter>> cases = {
      {"sample_rate", int64_t{0}}, {"sample_rate", 8000.5},
      {"sample_rate", "nan"},      {"sample_rate", true},
      {"encoding", "mp3"},         {"segments", "maybe"},
      {"finalize", int64_t{2}},    {"alternatives", int64_t{1} << 40},
      {"phrases", "yes, no"},      {"phrases", std::string(200'000, '[')},
      {"boost", R"({"a": "b"})"},  {"boost", std::string(2 << 20, ' ') + "{}"}};
  for (const auto& [name, value] : cases) {
    EXPECT_THAT(h.Ask(With(name, value, Chunk(1U, kStart, {1}))).status, Invalid(name.c_str()));
  }
  EXPECT_EQ(h.table->open_sequences(), 0);
}

TEST(SpeechModel, RefusesBadTensorsAndLeavesTheSequenceAsItWas) {
  const auto wav = [](DataType type, serving::Shape shape) {
    return Tensor{.name = "WAV_DATA", .type = type, .shape = std::move(shape), .data = "12345678"};
  };
  Tensor cut = Audio("abcd");
  cut.data.pop_back();
  const std::vector<std::pair<std::vector<Tensor>, const char*>> cases = {
      {{}, "has no audio"},
      {{Count(0)}, "has no audio"},
      {{{.name = "WAV"}}, R"(no input "WAV")"},
      {{WavData({1}), WavData({1})}, "twice"},
      {{WavData({1}), Audio("")}, "send one"},
      {{wav(DataType::kInt32, {1, 2})}, "takes FP32"},
      {{wav(DataType::kFp32, {2})}, "batch dimension"},
      {{wav(DataType::kFp32, {2, 1})}, "takes [1, -1]"},
      {{wav(DataType::kFp32, {1, -1})}, "negative"},
      {{wav(DataType::kFp32, {1, 3})}, "needs 12 bytes"},
      {{wav(DataType::kFp32, {1, (int64_t{1} << 62) + 2})}, "too many"},
      {{WavData({1}), Count(2)}, "WAV_DATA_DIM is 2"},
      {{WavData({1}), Count(-1)}, "WAV_DATA_DIM is -1"},
      {{cut}, "runs past the end"}};
  Harness h;
  h.Ask(Chunk(1U, kStart, {1}));
  Request request = Chunk(1U, 0, {});
  for (const auto& [inputs, text] : cases) {
    request.inputs = inputs;
    EXPECT_THAT(h.Ask(request).status, Invalid(text));
  }
  request.inputs = {Count(1), WavData({2, 9})};
  h.Ask(request);
  request.inputs.clear();
  request.end = true;
  EXPECT_EQ(Output(h.Ask(request)), "1 2");
}

TEST(SpeechModel, NamesBothInputsWhenAFileStreamGetsSamples) {
  Harness h;
  EXPECT_THAT(h.Ask(With("encoding", "file", Chunk(1U, kStart, {1}))).status,
              Invalid("send AUDIO, not WAV_DATA"));
}

TEST(SpeechModel, FeedsLongRawAudioInSlicesAndStopsWhenCancelled) {
  Harness h;
  const auto carrier = std::make_shared<serving::Carrier>();
  Request request = Chunk({}, 0, {}, carrier);
  request.inputs = {Audio(std::string(5 << 20, '\0'))};
  const auto responses = h.Send(request);
  ASSERT_EQ(h.engine.chunks.size(), 1);
  EXPECT_EQ(h.engine.chunks[0].samples.size(), 1 << 19);
  EXPECT_FALSE(h.engine.chunks[0].last);
  h.table->Lose(*carrier);
  h.executor.RunAll();
  EXPECT_EQ(responses->at(0).status.code(), StatusCode::kCancelled);
  EXPECT_EQ(h.engine.chunks.size(), 1);
}

}  // namespace
}  // namespace parley::test
