#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace parley::synthesis {

// The program espeak-ng, which is kept running, since starting it takes longer than a sentence
// does. Its licence keeps it out of this process. Calls block, and must all come from one thread,
// with whose end the program ends too.
class Espeak {
 public:
  static constexpr std::chrono::seconds kTimeout{5};

  // `voice` is eSpeak NG's name for a language, such as "en-us".
  explicit Espeak(std::string voice) : voice_(std::move(voice)) {}
  Espeak(const Espeak&) = delete;
  Espeak& operator=(const Espeak&) = delete;
  ~Espeak() { Stop(); }

  // The IPA of a clause, with spaces between words. Starts the program, also anew if it has failed.
  absl::StatusOr<std::string> Phonemes(std::string_view clause);

 private:
  absl::Status Start();
  void Stop();
  absl::StatusOr<std::string> Ask(std::string_view line);
  absl::Status Send(std::string_view lines);
  absl::StatusOr<std::string> ReadLine();

  const std::string voice_;
  pid_t pid_ = -1;
  int socket_ = -1;
  std::chrono::steady_clock::time_point deadline_;
  std::string unread_;
  // The program answers a line with any number of lines, so each is followed by this one, whose
  // answer ends the others. It is random, so that no text can give the same.
  std::string end_question_;
  std::string end_answer_;
};

}  // namespace parley::synthesis
