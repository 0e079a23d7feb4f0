// Sessions with real workers and several callers, for the thread sanitizer to see.
#include "support/threads.h"

#include "base/worker_pool.h"
#include "session/rig.h"
#include "support/random.h"
#include "support/temp_dir.h"

namespace parley::test {
namespace {

TEST(Threads, DoNotChangeAnAnswerWhileOthersAreCancelledAndEvicted) {
  constexpr int kCallers = 4;
  const TempDir cache;
  WorkerPool pool(3);
  const std::string folder = "tests/llm/references/qwen3";
  EngineOptions options{.cache_dir = cache.path(), .cache_bytes = 1 << 22};
  options.cache_bytes =
      128 * Must(llm::LoadRuntime(folder, options, pool))->info().cache_bytes_per_token;
  const auto engine = llm::MakeEngine({.runtime = Must(llm::LoadRuntime(folder, options, pool)),
                                       .tokenizer = SharedTokenizer(),
                                       .executor = &pool});
  const DecodeOptions greedy{
      .max_tokens = 20, .sampling = {.temperature = 0}, .ignore_end_tokens = true};
  // All prompts begin alike, so that they share pages.
  const auto open = [&](int caller) {
    auto session = Must(engine->OpenSession({.chat_template = false}));
    Tokens prompt(20, 1);
    prompt.push_back(2 + caller);
    Must(session->Prefill(Part::Tokens(prompt)));
    return session;
  };
  const auto answer = [&](Session& session) {
    Must(session.Decode(greedy));
    return Must(session.GetState()).tokens;
  };
  std::vector<Tokens> alone(kCallers);
  for (int caller = 0; caller < kCallers; ++caller) alone[caller] = answer(*open(caller));

  OnThreads(kCallers, [&](int caller) {
    Random random(caller);
    for (int round = 0; round < 20; ++round) {
      const auto session = open(caller);
      auto doomed = Must(session->Clone());
      const Call call = doomed->DecodeAsync(greedy, nullptr, nullptr);
      Must(session->Checkpoint("wait for a worker"));
      const int end = random.Int(0, 2);
      if (end == 0) call.Cancel();
      if (end == 1) call.Interrupt();
      if (end == 2) doomed.reset();
      EXPECT_EQ(answer(*session), alone[caller]);
      const absl::Status status = call.Wait();
      EXPECT_TRUE(status.ok() || absl::IsCancelled(status)) << status;
    }
  });
}

}  // namespace
}  // namespace parley::test
