// Both speech schedulers with real workers and several callers, for the thread sanitizer to see.
#include "support/threads.h"

#include "base/worker_pool.h"
#include "speech/fixtures.h"
#include "speech/kaldi/recognizer.h"
#include "speech/whisper/recognizer.h"
#include "support/status.h"

namespace parley::test {
namespace {

// Each caller hears a recording, while a stream of its own is cancelled or destroyed beside it.
void ExpectTheSameInCompany(Recognizer& recognizer, int callers) {
  const Floats samples = Cut(Sample(), 0, 1.5);
  const auto hear = [&](SpeechStream& stream, const std::function<void()>& meanwhile) {
    Must(stream.Push({.samples = Cut(samples, 0, 0.5)}));
    meanwhile();
    return Dump(Must(stream.Push({.samples = Cut(samples, 0.5, 1.5), .last = true})));
  };
  const std::string alone = hear(*Must(recognizer.OpenStream({})), [] {});

  OnThreads(callers, [&](int caller) {
    const auto stream = Must(recognizer.OpenStream({}));
    auto doomed = Must(recognizer.OpenStream({.work_class = WorkClass::kFiles}));
    std::promise<absl::Status> promise;
    std::future<absl::Status> fate = promise.get_future();
    doomed->PushAsync({.samples = samples, .last = true},
                      [promise = std::move(promise)](const SpeechStream::Results& results) mutable {
                        promise.set_value(results.status());
                      });
    EXPECT_EQ(hear(*stream, [&] { caller % 2 == 0 ? doomed->Cancel() : doomed.reset(); }), alone);
    const absl::Status status = fate.get();
    EXPECT_TRUE(status.ok() || absl::IsCancelled(status)) << status;
  });
}

TEST(Threads, DoNotChangeWhatAKaldiModelHears) {
  WorkerPool pool(3);
  ExpectTheSameInCompany(*speech::MakeKaldiRecognizer(Model(kReal), pool, nullptr), 6);
}

TEST(Threads, DoNotChangeWhatWhisperHears) {
  WorkerPool pool(3);
  ExpectTheSameInCompany(*Must(speech::LoadWhisper(WhisperDir(), TestOptions(), pool)), 2);
}

}  // namespace
}  // namespace parley::test
