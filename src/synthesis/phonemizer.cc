#include "synthesis/phonemizer.h"

#include <pthread.h>

#include <new>
#include <utility>

#include "base/status_macros.h"
#include "synthesis/espeak.h"

namespace parley::synthesis {
namespace {

Phonemizer::Phonemes Phonemize(Espeak& espeak, std::vector<std::string> clauses) try {
  for (std::string& clause : clauses) {
    PARLEY_ASSIGN_OR_RETURN(clause, espeak.Phonemes(clause));
  }
  return clauses;
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory");
}

}  // namespace

Phonemizer::Phonemizer(std::string espeak_voice)
    : thread_([this, voice = std::move(espeak_voice)](const std::stop_token& stop) {
        Work(stop, voice);
      }) {}

void Phonemizer::Submit(std::vector<std::string> clauses, Done done) {
  const std::scoped_lock lock(mutex_);
  jobs_.push_back({std::move(clauses), std::move(done)});
  wake_.notify_one();
}

void Phonemizer::Work(const std::stop_token& stop, const std::string& espeak_voice) {
  pthread_setname_np(pthread_self(), "parley-espeak");
  Espeak espeak(espeak_voice);
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [this] { return !jobs_.empty(); })) {
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    std::move(job.done)(Phonemize(espeak, std::move(job.clauses)));
    lock.lock();
  }
}

}  // namespace parley::synthesis
