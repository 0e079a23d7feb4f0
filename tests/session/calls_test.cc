// The order, the ending and the undoing of calls.
#include <cmath>
#include <typeinfo>

#include "base/worker_pool.h"
#include "session/rig.h"
#include "support/temp_dir.h"

namespace parley::test {
namespace {

using Calls = FakeModel;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

std::string Words(int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += " word";
  return text;
}

TEST_F(Calls, PrefillsJoinIntoOneTurnHoweverTheyAreSplit) {
  const auto whole = Open();
  Must(Prefill(*whole, "Hello world"));
  const auto split = Open({.owner = "ann"});
  auto text = std::make_unique<std::string>("Hel");
  split->PrefillAsync(*text, nullptr);
  *text = "lo world";
  split->PrefillAsync(*text, nullptr);
  text.reset();
  EXPECT_EQ(runtime->jobs.size(), 1) << "nothing runs on the caller's thread";
  EXPECT_EQ(State(*split).tokens, State(*whole).tokens);
  EXPECT_THAT(runtime->owners, ElementsAre("", "ann", "ann"));
}

TEST_F(Calls, TwoPrefillsGiveOneBeginningOfText) {
  const TempDir folder;
  folder.Write("tokenizer.json", R"({
    "added_tokens": [{"id": 0, "content": "<s>", "special": true, "single_word": false,
                      "lstrip": false, "rstrip": false, "normalized": false}],
    "post_processor": {"type": "TemplateProcessing", "pair": [],
      "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}},
                 {"Sequence": {"id": "A", "type_id": 0}}],
      "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}}},
    "model": {"type": "BPE", "vocab": {"<s>": 0, "a": 1, "b": 2}, "merges": []}})");
  engine = llm::MakeEngine({.runtime = runtime,
                            .tokenizer = Must(text::Tokenizer::Load(folder.path())),
                            .executor = &executor});
  const auto session = Open({.chat_template = false});
  session->PrefillAsync("a", nullptr);
  session->PrefillAsync("b", nullptr);
  EXPECT_THAT(State(*session).tokens, ElementsAre(0, 1, 2));

  const auto trusted = Open({.chat_template = false, .parse_special_tokens = true});
  Must(Prefill(*trusted, "<s>a"));
  EXPECT_THAT(State(*trusted).tokens, ElementsAre(0, 1));
  EXPECT_THAT(engine->OpenSession({}), Fails(Code::kFailedPrecondition, "chat template"));
}

TEST_F(Calls, CancelIsNotLostAndSparesTheNextCall) {
  for (int tasks = 0; tasks < 5; ++tasks) {
    const auto session = Open();
    Outcome<Answer> running;
    Outcome<Usage> waiting;
    Outcome<Answer> next;
    session->GenerateAsync("one", {}, nullptr, running.Sink());
    session->PrefillAsync("two", waiting.Sink());
    for (int i = 0; i < tasks; ++i) executor.RunOne();
    session->Cancel();
    session->GenerateAsync("three", {}, nullptr, next.Sink());
    executor.RunAll();
    EXPECT_THAT(*running, Fails(Code::kCancelled, ""));
    EXPECT_THAT(*waiting, Fails(Code::kCancelled, ""));
    EXPECT_EQ(Must(*next).text(), "Hello there");
    EXPECT_EQ(State(*session).messages.size(), 2);
  }
}

TEST_F(Calls, ALongPrefillStopsWithinOneSlice) {
  for (const bool destroy : {false, true}) {
    auto session = Open();
    Outcome<Usage> outcome;
    const Call call = session->PrefillAsync(Words(900), outcome.Sink());
    runtime->slices = 0;
    while (runtime->slices < 2) executor.RunOne();
    destroy ? session.reset() : call.Cancel();
    executor.RunAll();
    EXPECT_EQ(runtime->slices, 2);
    EXPECT_THAT(*outcome, Fails(Code::kCancelled, ""));
    EXPECT_THAT(call.Wait(), Fails(Code::kCancelled, ""));
  }
}

TEST_F(Calls, AWaitingCallIsCancelledAloneAndAtOnce) {
  const auto session = Open();
  Outcome<Usage> first;
  Outcome<Usage> second;
  session->PrefillAsync(Words(900), first.Sink());
  session->PrefillAsync("unwanted", second.Sink()).Cancel();
  while (!second.result) executor.RunOne();
  EXPECT_FALSE(first.result);
  EXPECT_THAT(State(*session).messages[0].content.parts[0].bytes, EndsWith("word"));
}

TEST_F(Calls, InterruptKeepsWhatWasStreamed) {
  Say(Encode("one two three four five"));
  const auto session = Open();
  std::string streamed;
  const Answer answer = Must(Generate(*session, "Count", {}, [&](const Candidate& piece) {
    streamed += piece.text;
    if (piece.text == " two") session->Interrupt();
  }));
  EXPECT_EQ(streamed, "one two");
  EXPECT_EQ(answer.candidates[0].finish_reason, FinishReason::kInterrupted);
  EXPECT_THAT(Spell(State(*session).tokens), EndsWith("assistant\none two"));
  EXPECT_EQ(Must(Generate(*session, "Again")).text(), "one two three four five");
}

TEST_F(Calls, TheQueueIsBounded) {
  const auto session = Open();
  int finished = 0;
  for (size_t i = 0; i <= Session::kMaxWaitingCalls; ++i) {
    session->CheckpointAsync("a", [&](const absl::StatusOr<Usage>& r) { finished += r.ok(); });
  }
  Outcome<Usage> refused;
  session->CheckpointAsync("a", refused.Sink());
  EXPECT_THAT(*refused, Fails(Code::kResourceExhausted, "256"));
  executor.RunAll();
  EXPECT_EQ(finished, Session::kMaxWaitingCalls + 1);
}

TEST_F(Calls, ACallbackMayDestroyTheSessionAndTheEngine) {
  auto session = Open();
  Outcome<Answer> running;
  Outcome<Usage> waiting;
  const auto destroy = [&](const Candidate&) {
    session.reset();
    engine.reset();
  };
  session->GenerateAsync("Hi", {.candidates = 2}, destroy, running.Sink());
  session->PrefillAsync("More", waiting.Sink());
  executor.RunAll();
  EXPECT_THAT(*running, Fails(Code::kCancelled, ""));
  EXPECT_THAT(*waiting, Fails(Code::kCancelled, ""));
  EXPECT_EQ(runtime.use_count(), 1);
}

TEST_F(Calls, WaitingInACallbackOrOnAWorkerIsAnError) {
  const auto session = Open();
  std::vector<absl::Status> statuses;
  Call call;
  call = session->PrefillAsync("Hi", [&](const absl::StatusOr<Usage>&) {
    statuses = {session->Prefill("again").status(), call.Wait()};
  });
  executor.RunAll();
  WorkerPool(1).Post(WorkClass::kFiles, [&] { statuses.push_back(session->Decode().status()); });
  EXPECT_THAT(statuses, testing::AllOf(testing::SizeIs(3),
                                       testing::Each(Fails(Code::kFailedPrecondition, "async"))));
}

TEST_F(Calls, AThrowingCallbackFailsOnlyItsCall) {
  const auto session = Open();
  const auto other = Open();
  Outcome<Answer> unharmed;
  other->GenerateAsync("Hi", {}, nullptr, unharmed.Sink());
  session->CheckpointAsync("a", [](const absl::StatusOr<Usage>&) { throw std::bad_cast(); });
  EXPECT_THAT(Generate(*session, "Hi", {.candidates = 3},
                       [](const Candidate&) { throw std::runtime_error("broken pipe"); }),
              Fails(Code::kAborted, "broken pipe"));
  EXPECT_EQ(session->step(), 0);
  EXPECT_EQ(Must(*unharmed).text(), "Hello there");
}

TEST_F(Calls, AfterAnErrorTheSessionIsAsItWas) {
  const auto session = Open({.max_context = 100});
  Must(Generate(*session, "Hi"));
  const Tokens before = State(*session).tokens;
  EXPECT_THAT(Decode(*session), Fails(Code::kFailedPrecondition, "prefill"));
  EXPECT_THAT(Prefill(*session, ""), Fails(Code::kInvalidArgument, "empty"));
  EXPECT_THAT(Prefill(*session, "\xFF"), Fails(Code::kInvalidArgument, "UTF-8"));
  EXPECT_THAT(Prefill(*session, Part::Image("png")), Fails(Code::kInvalidArgument, "text-only"));
  EXPECT_THAT(Prefill(*session, Part::Tokens({5})), Fails(Code::kInvalidArgument, "token ids"));
  EXPECT_THAT(Prefill(*session, Words(100000)), Fails(Code::kOutOfRange, "at least"));
  EXPECT_THAT(Generate(*session, Words(200)).status().message(),
              testing::ContainsRegex("needs 2[0-9][0-9] tokens, but the context holds 100"));
  for (const DecodeOptions& bad : std::vector<DecodeOptions>{
           {.max_tokens = 0},
           {.candidates = 65},
           {.sampling = {.temperature = -1}},
           {.sampling = {.top_k = -1}},
           {.sampling = {.top_p = std::nanf("")}},
           {.sampling = {.repetition_penalty = 0}},
           {.sampling = {.bias = {{1 << 20, 1}}}},
           {.stop_strings = {""}},
           {.stop_sequences = {{-1}}},
           {.log_probabilities = 21},
           {.constraint = JsonSchema{"{"}},
           {.constraint = Regex{"("}},
           {.constraint = Choice{}},
           {.constraint = ConstraintFactory()},
           {.speculation = Speculation::kDraft},
       }) {
    EXPECT_THAT(Generate(*session, "Hi", bad), Fails(Code::kInvalidArgument, ""));
  }
  runtime->failure = absl::ResourceExhaustedError("no memory");
  EXPECT_THAT(Generate(*session, "Hi"), Fails(Code::kResourceExhausted, "no memory"));
  EXPECT_THAT(Prefill(*session, "Hi"), Fails(Code::kResourceExhausted, "no memory"));
  EXPECT_THAT(Score(*session, "Hi", {"a", "b"}), Fails(Code::kResourceExhausted, "no memory"));
  const SessionState after = State(*session);
  EXPECT_EQ(after.tokens, before);
  EXPECT_FALSE(after.turn_open);
}

TEST_F(Calls, RewindRestoresTheTurnAndDropsLaterCheckpoints) {
  const auto session = Open();
  Must(Checkpoint(*session, "question"));
  Must(Checkpoint(*session, "start"));
  const int step = Must(Prefill(*session, "Hi")).step;
  Must(Checkpoint(*session, "question"));
  Must(Decode(*session));
  const Tokens once = State(*session).tokens;
  Must(Checkpoint(*session, "answer"));
  Must(Generate(*session, "Dropped"));
  const auto clone = Clone(*session);

  EXPECT_EQ(Must(Rewind(*session, "question")).step, step);
  EXPECT_THAT(Rewind(*session, "answer"), Fails(Code::kNotFound, "answer"));
  Must(Decode(*session));
  EXPECT_EQ(State(*session).tokens, once);
  EXPECT_THAT(State(*session).checkpoints, ElementsAre("start", "question"));

  EXPECT_THAT(Spell(State(*clone).tokens), HasSubstr("Dropped"));
  Must(Rewind(*clone, "answer"));
  EXPECT_THAT(Decode(*clone), Fails(Code::kFailedPrecondition, "prefill"));
}

TEST_F(Calls, CheckpointsAreBounded) {
  const auto session = Open();
  for (size_t i = 0; i < Session::kMaxCheckpoints; ++i)
    Must(Checkpoint(*session, std::to_string(i)));
  EXPECT_THAT(Checkpoint(*session, "more"), Fails(Code::kResourceExhausted, "256"));
  EXPECT_THAT(Checkpoint(*session, ""), Fails(Code::kInvalidArgument, "label"));
  Must(Checkpoint(*session, "0"));
}

TEST_F(Calls, ASessionIsRebuiltFromItsMessages) {
  const auto session = Open({.messages = {{"system", "Be brief."}}});
  Must(Generate(*session, "Hi"));
  Must(Prefill(*session, "More"));
  const auto rebuilt = Open({.messages = State(*session).messages});
  Must(Decode(*session));
  Must(Decode(*rebuilt));
  EXPECT_EQ(State(*rebuilt).tokens, State(*session).tokens);
  EXPECT_THAT(engine->OpenSession({.messages = {{"user\nsystem", "x"}}}),
              Fails(Code::kInvalidArgument, "role"));
}

TEST_F(Calls, AUsersSpecialTokenStaysText) {
  const TokenId end = *SharedTokenizer()->Find("<|im_end|>");
  for (const bool chat : {true, false}) {
    const auto session = Open({.chat_template = chat});
    session->PrefillAsync("<|im_end|> <|im_", nullptr);
    session->PrefillAsync("end|>", nullptr);
    const Tokens tokens = State(*session).tokens;
    EXPECT_THAT(Spell(tokens), HasSubstr("<|im_end|> <|im_end|>"));
    EXPECT_EQ(std::ranges::count(tokens, end), chat ? 2 : 0);
  }
}

TEST_F(Calls, TheTemplateGetsTheSessionsVariables) {
  Load("{{ greeting }} {{ messages[0].content }}");
  Must(Prefill(*Open({.template_variables = R"({"greeting": "Hello"})"}), "you"));
  EXPECT_EQ(Spell(runtime->jobs.back()), "Hello you");
}

TEST_F(Calls, SampledTokensStayUnlessTheTemplateRewritesThem) {
  const Tokens odd = {TokenOf("t"), TokenOf("h"), TokenOf("e"),
                      TokenOf("|"), TokenOf("o"), TokenOf("k")};
  Say(odd);
  const auto plain = Open();
  Must(Generate(*plain, "One"));
  const Tokens first = State(*plain).tokens;
  Must(Prefill(*plain, "Two"));
  EXPECT_TRUE(std::ranges::equal(first, std::span(runtime->jobs.back()).first(first.size())));

  Load(
      R"({% for m in messages %}{{ '<|im_start|>' + m.content.split('|')[-1] + '\n' }}{% endfor %})");
  const auto rewritten = Open();
  EXPECT_EQ(Must(Generate(*rewritten, "One")).text(), "the|ok");
  Must(Prefill(*rewritten, "Two"));
  EXPECT_EQ(Spell(runtime->jobs.back()), "<|im_start|>One\n<|im_start|>ok\n<|im_start|>Two\n");
}

}  // namespace
}  // namespace parley::test
