// The plug-in's own code, with a fake engine, clock and pool.

#include <gmock/gmock.h>

#include <cmath>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "serving/fake_recognizer.h"
#include "support/fake_clock.h"
#include "support/manual_executor.h"
#include "support/random.h"
#include "triton_backend/dispatcher.h"
#include "triton_backend/engine.h"
#include "triton_backend/host.h"

namespace parley::triton {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr uint32_t kStart = kSequenceStart;
constexpr uint32_t kEnd = kSequenceEnd;

const std::string kDecoupled = R"({"model_transaction_policy": {"decoupled": true})";
const std::string kUnbatched = kDecoupled + "}";
const std::string kOldest = kDecoupled + R"(, "sequence_batching": {
    "max_sequence_idle_microseconds": 5000000, "oldest": {"max_candidate_sequences": 2}},
    "parameters": {"num_channels": {"string_value": "2"}, "beam": {"string_value": "9"}}})";
const std::string kDirect = kDecoupled + R"(, "sequence_batching": {
    "max_sequence_idle_microseconds": "5000000", "control_input": [{"name": "go", "control": [
      {"kind": "CONTROL_SEQUENCE_READY", "int32_false_true": [5, 6], "fp32_false_true": []}]}]}})";

struct Rig;
Rig* rig = nullptr;

struct Rig {
  Rig() { rig = this; }
  explicit Rig(const std::string& config, int instances = 1) : Rig() {
    EXPECT_EQ(host.Load(config, instances), absl::OkStatus());
  }
  ~Rig() {
    workers.RunAll();
    host.Unload();
    EXPECT_EQ(engine.live_streams, 0);
  }

  Request& Send(Request request) { return *host.Execute({std::move(request)})[0]; }
  Request& Ask(Request request) {
    Request& sent = Send(std::move(request));
    workers.RunAll();
    return sent;
  }
  std::string Hear(Request request) { return LastText(Ask(std::move(request))); }

  test::FakeClock clock;
  test::EngineLog engine;
  test::ManualExecutor workers;
  int threads = 0;
  RecognizerOptions options;
  enum class Throws { kNever, kOnLoad, kOnOpen } throws = Throws::kNever;
  Host host{{TRITONBACKEND_Initialize, TRITONBACKEND_Finalize, TRITONBACKEND_ModelInitialize,
             TRITONBACKEND_ModelFinalize, TRITONBACKEND_ModelInstanceInitialize,
             TRITONBACKEND_ModelInstanceFinalize, TRITONBACKEND_ModelInstanceExecute}};
};

class RigRecognizer final : public Recognizer {
 public:
  const RecognizerInfo& info() const override { return fake_.info(); }
  absl::StatusOr<std::unique_ptr<SpeechStream>> OpenStream(const StreamOptions& options) override {
    if (rig->throws == Rig::Throws::kOnOpen) throw std::bad_alloc();
    return fake_.OpenStream(options);
  }

 private:
  test::FakeRecognizer fake_{rig->workers, rig->engine};
};

Request Segmented(Request request) {
  request.parameters = {{"segments", true}};
  return request;
}

Request Ready(char value, Request request) {
  request.inputs.push_back({.tensor = {.name = "go",
                                       .type = serving::DataType::kInt32,
                                       .shape = {1, 1},
                                       .data = {value, 0, 0, 0}}});
  return request;
}

std::string LoadError(Rig& r, const std::string& config) {
  return std::string(r.host.Load(config).message());
}

}  // namespace

Clock& engine::Time() { return rig->clock; }
Executor& engine::Workers() { return rig->workers; }
absl::Status engine::SetThreads(int count) {
  rig->threads = count;
  return absl::OkStatus();
}
absl::StatusOr<std::unique_ptr<Recognizer>> engine::Load(const serving::KaldiConfig&,
                                                         const std::filesystem::path&,
                                                         const RecognizerOptions& options) {
  if (rig->throws == Rig::Throws::kOnLoad) throw 7;  // NOLINT(bugprone-std-exception-baseclass)
  rig->options = options;
  return std::make_unique<RigRecognizer>();
}

namespace {

TEST(Plugin, GivesPartialAndFinalResults) {
  Rig r(kOldest);
  EXPECT_EQ(r.Hear(Chunk(uint64_t{1} << 40, kStart, {1, 2})), "1 2");
  Request silent = Chunk(uint64_t{1} << 40, 0, {3});
  silent.outputs = {"CTM"};
  EXPECT_TRUE(r.Ask(silent).sent.at(0).only_flag);
  Request last = Chunk(uint64_t{1} << 40, kEnd, {4});
  last.outputs = {"CTM", "RAW_LATTICE", "text"};
  const auto outputs = r.Ask(last).sent.at(0).outputs;
  EXPECT_EQ(outputs.at("text"), "1 2 3 4");
  EXPECT_EQ(outputs.at("RAW_LATTICE"), "<1 2 3 4>");
  EXPECT_THAT(outputs.at("CTM"), testing::StartsWith("1099511627776 0 0.00 0.10 1 "));
  EXPECT_EQ(r.engine.live_streams, 0);
}

TEST(Plugin, SendsClosedUtterancesFirstOrJoinsThemIfNotDecoupled) {
  for (const bool decoupled : {true, false}) {
    Rig r(decoupled ? kUnbatched : "{}");
    const Request& request = r.Ask(Segmented(Chunk({}, 0, {1, -1, 2, -1, 3})));
    EXPECT_EQ(request.sent.size(), decoupled ? 3 : 1);
    EXPECT_EQ(LastText(request), decoupled ? "3" : "1 2 3");
    Request silent = Chunk("a", kStart, {1});
    silent.outputs = {"CTM"};
    EXPECT_EQ(r.Ask(silent).sent.at(0).only_flag, decoupled);
  }
}

TEST(Plugin, PassesParametersOfEveryType) {
  Rig r(kOldest);
  Request request = Chunk("a", kStart, {1});
  request.parameters = {{"sample_rate", 8000.0},
                        {"alternatives", int64_t{3}},
                        {"segments", true},
                        {"phrases", std::string(R"(["yes"])")}};
  r.Ask(request);
  const StreamOptions& options = r.engine.streams.at(0);
  EXPECT_EQ(options.sample_rate, 8000);
  EXPECT_EQ(options.alternatives, 3);
  EXPECT_TRUE(options.segments);
  EXPECT_THAT(options.phrases, ElementsAre("yes"));
}

TEST(Plugin, HandsAnExecutionToTheEngineWholeAndReportsIt) {
  Rig r(kOldest);
  const auto sent =
      r.host.Execute({Chunk(7U, kStart, {1}), Chunk(8U, kStart, {NAN}), Chunk("7", kStart, {2})});
  EXPECT_EQ(r.engine.chunks.size(), 2);
  EXPECT_FALSE(sent[0]->released);
  EXPECT_EQ(sent[1]->sent.at(0).error->code, Code::kInvalidArgument);
  EXPECT_EQ(sent[1]->success, false);
  r.clock.Advance(7ms);
  r.workers.RunAll();
  EXPECT_EQ(LastText(*sent[0]) + LastText(*sent[2]), "12");
  EXPECT_EQ(sent[0]->success, true);
  EXPECT_EQ(sent[0]->compute_ns, 7'000'000);
  EXPECT_THAT(r.host.instances[0].batches, ElementsAre(3));
}

TEST(Plugin, LeavesFillersOutOfTheEngineAndTheStatistics) {
  Rig r(kDirect);
  const auto sent = r.host.Execute({Ready(5, Chunk({}, 0, {0})), Ready(5, Chunk(2U, kStart, {0})),
                                    Ready(6, Chunk(1U, kStart, {1}))});
  r.workers.RunAll();
  EXPECT_EQ(r.engine.chunks.size(), 1);
  EXPECT_EQ(LastText(*sent[2]), "1");
  EXPECT_FALSE(sent[0]->success.has_value() || sent[1]->success.has_value());
  EXPECT_THAT(r.host.instances[0].batches, ElementsAre(1));
}

TEST(Plugin, WithADeviceItFollowsTheConfigAndTakesGpuMemory) {
  Rig r;
  r.host.emulates_gpu = true;
  r.host.backend.config = {R"({"cmdline": {"device": "emulated"}})"};
  ASSERT_EQ(r.host.Load(kDecoupled + R"(, "instance_group": [{"kind": "KIND_GPU", "gpus": [1]}],
      "parameters": {"use_tensor_cores": {"string_value": "0"}}})"),
            absl::OkStatus());
  EXPECT_EQ(r.options.device.kind, DeviceId::Kind::kEmulated);
  EXPECT_EQ(r.options.device.index, 1);
  EXPECT_EQ(r.options.precision, Precision::kFp32);
  Request request = Chunk(1U, kStart | kEnd, {5, 6, 7});
  request.inputs[0].memory = request.output_memory = Memory::kGpu;
  EXPECT_EQ(r.Hear(request), r.Hear(Chunk(2U, kStart | kEnd, {5, 6, 7})));
}

TEST(Plugin, RefusesGpuMemoryAndGoesOn) {
  Rig r(kOldest);
  r.Ask(Chunk(1U, kStart, {1}));
  Request input = Chunk(1U, 0, {2});
  input.inputs[0].memory = Memory::kGpu;
  EXPECT_THAT(r.Hear(input), HasSubstr("\"WAV_DATA\" is in GPU memory"));
  Request output = Chunk(1U, 0, {3});
  output.output_memory = Memory::kGpu;
  const Request& refused = r.Ask(output);
  EXPECT_EQ(refused.sent.at(0).error->code, Code::kUnsupported);
  EXPECT_EQ(refused.success, false);
  EXPECT_EQ(r.Hear(Chunk(1U, kEnd, {4})), "1 3 4");
}

TEST(Plugin, TellsTheClientOfAnUtteranceThatCouldNotBeSent) {
  Rig r(kUnbatched);
  r.host.failing_function = "ResponseSend";
  EXPECT_THAT(r.Hear(Segmented(Chunk({}, 0, {1, -1, 2}))), HasSubstr("ResponseSend failed"));
  r.host.failing_function = "ResponseSend";
  EXPECT_EQ(r.Ask(Chunk({}, 0, {1})).sent.size(), 1);
  EXPECT_THAT(r.host.log, HasSubstr("ResponseSend failed"));
}

// The host checks the flags, the releases and the leaks.
TEST(Plugin, KeepsTheRulesWhicheverCallFails) {
  for (const std::string& config : {kOldest, kDirect, std::string("{}")}) {
    int calls = 0;
    for (bool failed = true; failed; ++calls) {
      Rig r;
      r.host.calls_until_failure = calls;
      if (r.host.Load(config).ok()) {
        const auto ready = [&](const Request& chunk) {
          return config == kDirect ? Ready(6, chunk) : chunk;
        };
        Request silent = ready(Chunk("b", kStart, {3}));
        silent.outputs = {"CTM"};
        r.host.Execute({ready(Segmented(Chunk(1U, kStart, {1, -1, 2}))), silent});
        r.clock.Advance(Dispatcher::kTick);
        r.workers.RunAll();
        r.host.Execute({ready(Chunk(1U, kEnd, {4})), ready(Chunk({}, 0, {NAN}))});
        r.workers.RunAll();
      }
      failed = !r.host.failed_function.empty();
      ASSERT_FALSE(HasFailure()) << r.host.failed_function << ", call " << calls;
    }
    EXPECT_GT(calls, 80);
  }
}

TEST(Plugin, StopsACancelledRequestAndEndsItsSequence) {
  Rig r(kOldest);
  const auto sent = r.host.Execute({Chunk(1U, kStart, {1}), Chunk(2U, kStart, {2})});
  r.clock.Advance(1s);
  sent[0]->cancelled = true;
  r.clock.Advance(Dispatcher::kTick);
  r.workers.RunAll();
  EXPECT_EQ(sent[0]->sent.at(0).error->code, Code::kCancelled);
  EXPECT_EQ(LastText(*sent[1]), "2");
  EXPECT_EQ(r.engine.live_streams, 1);

  Request late = Chunk(2U, 0, {3});
  late.cancelled = true;
  EXPECT_EQ(r.Ask(late).sent.at(0).error->code, Code::kCancelled);
  EXPECT_EQ(r.engine.chunks.size(), 2);
  EXPECT_EQ(r.engine.live_streams, 0);
}

TEST(Plugin, ForgetsAnAbandonedSequenceAfterTritonHas) {
  Rig r(kOldest);
  r.Ask(Chunk(1U, kStart, {1}));
  r.Ask(Chunk(2U, kStart, {2}));
  r.clock.Advance(6s);
  // Triton has given both slots away by now.
  EXPECT_EQ(r.Hear(Chunk(3U, kStart | kEnd, {3})), "3");
  EXPECT_EQ(r.engine.live_streams, 2);
  r.clock.Advance(2s);
  EXPECT_EQ(r.engine.live_streams, 0);
  EXPECT_EQ(r.clock.timers(), 0);
  EXPECT_THAT(r.Hear(Chunk(1U, kEnd, {1})), HasSubstr("expired after 7 s"));
}

TEST(Plugin, HoldsAStartThatOvertookTheEndOfItsId) {
  Rig r(kOldest);
  r.Ask(Chunk(1U, kStart, {1}));
  const Request& next = r.Ask(Chunk(1U, kStart, {7}));
  for (const float sample : {2, 3, 4}) {
    r.clock.Advance(Dispatcher::kRestartDelay - 1ms);
    r.Ask(Chunk(1U, 0, {sample}));
  }
  EXPECT_FALSE(next.released);
  EXPECT_EQ(r.Hear(Chunk(1U, kEnd, {5})), "1 2 3 4 5");
  EXPECT_EQ(LastText(next), "7");

  const Request& restart = r.Ask(Chunk(1U, kStart, {8}));
  r.clock.Advance(Dispatcher::kRestartDelay + Dispatcher::kTick);
  r.workers.RunAll();
  EXPECT_EQ(LastText(restart), "8");
}

TEST(Plugin, TellsSequencesOfOneIdApartByTheirDirectSlots) {
  Rig r(kDirect);
  r.Ask(Ready(6, Chunk(1U, kStart, {1})));
  const auto sent =
      r.host.Execute({Ready(6, Chunk(1U, 0, {2})), Ready(6, Chunk(1U, kStart | kEnd, {7}))});
  EXPECT_EQ(r.Hear(Ready(6, Chunk(1U, kEnd, {3}))), "1 2 3");
  EXPECT_EQ(LastText(*sent[1]), "7");
}

TEST(Plugin, TakesMoreChunksAtOnceThanASequenceCanQueue) {
  Rig r(kUnbatched);
  Request chunk = Chunk(1U, kStart, {1});
  chunk.outputs = {"CTM"};
  for (int i = 0; i < 1500; ++i, chunk.flags = 0) r.Send(chunk);
  r.clock.Advance(1ms);
  const Request& last = r.Ask(Chunk(1U, kEnd, {1}));
  EXPECT_EQ(LastText(last).size(), 2 * 1501 - 1);
  EXPECT_EQ(last.start, 1'000'000) << "the wait counts as queueing";
}

TEST(Plugin, KeepsRandomlyInterleavedSequencesApart) {
  test::Random random(4);
  Rig r(kUnbatched);
  std::map<uint64_t, std::string> heard;
  std::vector<std::pair<const Request*, std::string>> expected;
  for (int step = 0; step < 300; ++step) {
    std::vector<Request> batch;
    std::vector<std::string> texts;
    for (int i = random.Int(1, 4); i > 0; --i) {
      const uint64_t id = random.Int(1, 6);
      const bool start = !heard.contains(id) || random.Int(0, 9) == 0;
      const bool end = random.Int(0, 4) == 0;
      batch.push_back(Chunk(id, (start ? kStart : 0) | (end ? kEnd : 0), {1.0F * step}));
      texts.push_back(heard[id] = absl::StrCat(start ? "" : heard[id] + " ", step));
      if (end) heard.erase(id);
    }
    const auto sent = r.host.Execute(batch);
    for (size_t i = 0; i < sent.size(); ++i) expected.emplace_back(sent[i], texts[i]);
    for (int i = random.Int(0, 7); i > 0; --i) r.workers.RunOne();
  }
  r.workers.RunAll();
  for (const auto& [request, text] : expected) EXPECT_EQ(LastText(*request), text);
}

TEST(Plugin, RefusesSequencesThatSeveralInstancesCouldReorder) {
  Rig r(kUnbatched, 2);
  EXPECT_THAT(r.Hear(Chunk(1U, kStart, {1})), HasSubstr("add sequence_batching"));
  EXPECT_EQ(r.Hear(Chunk({}, 0, {1})), "1");
}

TEST(Plugin, TurnsExceptionsIntoErrors) {
  {
    Rig r;
    r.throws = Rig::Throws::kOnLoad;
    EXPECT_THAT(LoadError(r, "{}"), HasSubstr("the speech engine failed"));
  }
  {
    Rig r;
    EXPECT_THAT(LoadError(r, R"({"max_batch_size": [1)"), HasSubstr("parse error"));
  }
  Rig r(kUnbatched);
  r.throws = Rig::Throws::kOnOpen;
  EXPECT_THAT(r.Hear(Chunk(1U, kStart, {1})), HasSubstr("out of memory"));
  r.throws = Rig::Throws::kNever;
  EXPECT_EQ(r.Hear(Chunk(1U, kStart, {2})), "2");
}

TEST(Plugin, AppliesItsSettings) {
  Rig r;
  r.host.backend.config.json = R"({"cmdline": {"threads": "3", "precision": "fp32", "colour": "",
      "max-streams": "1", "idle_timeout_secs": "4", "max-request-bytes": "8"}})";
  ASSERT_EQ(LoadError(r, R"({"parameters": {"Beam": {"string_value": "9"}},
                             "instance_group": [{"kind": "KIND_GPU"}]})"),
            "");
  EXPECT_EQ(r.threads, 3);
  EXPECT_EQ(r.options.precision, Precision::kFp32);
  EXPECT_EQ(r.options.kaldi_options.at("beam"), "9");
  EXPECT_THAT(r.host.log, AllOf(HasSubstr("\"colour\" is unknown"), HasSubstr("runs on the CPU")));
  EXPECT_THAT(r.Hear(Chunk({}, 0, {1, 2, 3})), HasSubstr("max-request-bytes"));
  r.Ask(Chunk(1U, kStart, {1}));
  EXPECT_EQ(r.Ask(Chunk(2U, kStart, {2})).sent.at(0).error->code, Code::kUnavailable);
  r.clock.Advance(4s);
  EXPECT_EQ(r.Hear(Chunk(2U, kStart, {2})), "2");
}

TEST(Plugin, NamesWhatKeepsItFromLoading) {
  {
    Rig r;
    r.host.backend.config.json = R"({"cmdline": {"threads": "0", "precision": "int3"}})";
    EXPECT_THAT(LoadError(r, "{}"), AllOf(HasSubstr("threads is \"0\""), HasSubstr("int3")));
  }
  {
    Rig r;
    r.host.api_minor = 18;
    EXPECT_THAT(LoadError(r, "{}"), HasSubstr("1.18"));
  }
  {
    Rig r;
    r.host.auto_complete = false;
    EXPECT_THAT(LoadError(r, "{}"), HasSubstr("--disable-auto-complete-config"));
  }
  Rig r;
  EXPECT_THAT(LoadError(r, R"({"parameters": {"beam": {"string_value": "wide"}},
                  "input": [{"name": "WAV_DATA", "data_type": "TYPE_INT16", "dims": [8]}]})"),
              AllOf(HasSubstr("beam is \"wide\""), HasSubstr("TYPE_INT16")));
}

}  // namespace
}  // namespace parley::triton
