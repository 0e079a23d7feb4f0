#include "cli/chat/chat_loop.h"

#include <semaphore.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "cli/chat/line_reader.h"
#include "cli/common/command.h"
#include "cli/common/terminal_text.h"

namespace parley::cli {
namespace {

constexpr int kMaxUndos = 100;
constexpr std::string_view kHelp = R"(/undo    Forget the last message and its answer
/stats   Show the token counts and the speed of the last answer
/help    Show this list
/quit    Leave, as Ctrl-D does
Ctrl-C stops an answer. End a line with \ to go on in the next. // sends a leading /.)";

// Wakes the main thread for new tokens or Ctrl-C. It is a semaphore, which is async-signal-safe.
class Wakeups {
 public:
  static Wakeups& Get() {
    static Wakeups wakeups;
    return wakeups;
  }

  // Without SA_RESTART, so that Ctrl-C also ends the editing of a line.
  static void CatchInterrupts() {
    Get();
    struct sigaction action{};
    action.sa_handler = [](int) {
      Get().interrupted_ = true;
      Get().Post();
    };
    sigaction(SIGINT, &action, nullptr);
  }

  void Post() { sem_post(&posted_); }
  // May wake spuriously.
  void Wait() { sem_wait(&posted_); }
  bool TakeInterrupt() { return interrupted_.exchange(false); }

 private:
  Wakeups() { sem_init(&posted_, 0, 0); }

  sem_t posted_{};
  std::atomic<bool> interrupted_ = false;
};

// Buffers the answer, so that a slow terminal does not block the thread that delivers it.
struct AnswerBuffer {
  std::mutex mutex;
  std::string reasoning;
  std::string text;
  std::optional<absl::StatusOr<TurnStats>> end;
};

// Ctrl-C must not cut a write short.
absl::Status PrintUninterrupted(std::string_view text) {
  sigset_t interrupt;
  sigset_t former;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  pthread_sigmask(SIG_BLOCK, &interrupt, &former);
  absl::Status status = Print(text);
  pthread_sigmask(SIG_SETMASK, &former, nullptr);
  return status;
}

void PrintNotice(std::string_view text) { absl::FPrintF(stderr, "%s\n", TerminalText(text)); }

class ChatLoop {
 public:
  ChatLoop(Conversation& conversation, UserMessage first)
      : conversation_(conversation), first_(std::move(first)) {}

  absl::Status Run() {
    if (reader_.interactive()) {
      Wakeups::CatchInterrupts();
      PrintNotice("Type a message. /help lists the commands, and Ctrl-D leaves.");
    }
    int failures = 0;
    while (true) {
      PARLEY_ASSIGN_OR_RETURN(const std::optional<std::string> line, reader_.Read());
      if (!line) break;
      const std::string_view word = absl::StripAsciiWhitespace(*line);
      if (word == "/quit" || word == "/exit") break;
      if (word.empty()) continue;
      absl::Status status = word.starts_with('/') && !word.starts_with("//") ? RunSlashCommand(word)
                            : word.starts_with('/') ? Answer(word.substr(1))
                                                    : Answer(*line);
      if (status.ok()) continue;
      if (lost_ || std::ferror(stdout) != 0) return status;
      LogError(status.message());
      ++failures;
    }
    if (failures == 0 || reader_.interactive()) return absl::OkStatus();
    return absl::UnknownError(absl::StrCat(failures, " of the lines failed"));
  }

 private:
  // Checkpoint labels are reused, since a session keeps a limited number of them.
  static std::string Label(int turn) { return absl::StrCat("turn ", turn % (kMaxUndos + 1)); }

  absl::Status Answer(std::string_view text) {
    absl::Status saved = conversation_.Checkpoint(Label(turns_));
    lost_ = !saved.ok();
    if (lost_) return saved;
    UserMessage message = turns_ == 0 ? first_ : UserMessage();
    message.text = text;
    const absl::StatusOr<TurnStats> turn = PrintAnswer(conversation_, std::move(message));
    if (absl::IsCancelled(turn.status()) && reader_.interactive()) {
      PrintNotice("Stopped. That message is forgotten; the up arrow brings it back.");
      return absl::OkStatus();
    }
    if (absl::IsOutOfRange(turn.status())) {
      return absl::OutOfRangeError(absl::StrCat(turn.status().message(), " (/undo makes room)"));
    }
    if (!turn.ok()) return turn.status();
    last_ = *turn;
    ++turns_;
    undos_ = std::min(undos_ + 1, kMaxUndos);
    return absl::OkStatus();
  }

  absl::Status RunSlashCommand(std::string_view command) {
    if (command == "/undo") return Undo();
    if (command == "/help") {
      PrintNotice(kHelp);
    } else if (command != "/stats") {
      return absl::InvalidArgumentError("there is no such command; /help lists them");
    } else if (!last_) {
      PrintNotice("There is no answer to report on.");
    } else {
      PrintNotice(absl::StrFormat(
          "Prompt: %d tokens, %d of them cached; %.1f tokens/s, and %.0f ms to the first token\n"
          "Answer: %d tokens; %.1f tokens/s\nSession: %d tokens; turns: %d",
          last_->prompt_tokens, last_->cached_tokens, last_->prefill_rate, last_->first_token_ms,
          last_->output_tokens, last_->decode_rate, last_->session_tokens, turns_));
      if (last_->encoded_media > 0) {
        PrintNotice(absl::StrFormat("Media: %d encoded in %.0f ms", last_->encoded_media,
                                    last_->encoder_ms));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Undo() {
    if (undos_ == 0) {
      PrintNotice("There is nothing to undo.");
      return absl::OkStatus();
    }
    PARLEY_RETURN_IF_ERROR(conversation_.Rewind(Label(turns_ - 1)));
    --turns_;
    --undos_;
    last_.reset();
    PrintNotice("The last message and its answer are forgotten.");
    return absl::OkStatus();
  }

  Conversation& conversation_;
  LineReader reader_;
  const UserMessage first_;  // its media go with whatever message opens the conversation
  std::optional<TurnStats> last_;
  int turns_ = 0;
  int undos_ = 0;
  bool lost_ = false;  // the session is gone
};

}  // namespace

absl::StatusOr<TurnStats> PrintAnswer(Conversation& conversation, UserMessage message) {
  Wakeups& wakeups = Wakeups::Get();
  wakeups.TakeInterrupt();
  const auto buffer = std::make_shared<AnswerBuffer>();
  conversation.Send(
      std::move(message),
      [buffer, &wakeups](std::string_view reasoning, std::string_view text) {
        const std::lock_guard lock(buffer->mutex);
        buffer->reasoning += reasoning;
        buffer->text += text;
        wakeups.Post();
      },
      [buffer, &wakeups](absl::StatusOr<TurnStats> end) {
        const std::lock_guard lock(buffer->mutex);
        buffer->end = std::move(end);
        wakeups.Post();
      });
  absl::Status printed;
  std::optional<absl::StatusOr<TurnStats>> end;
  bool line_open = false;
  bool thinking = false;
  while (!end) {
    wakeups.Wait();
    std::unique_lock lock(buffer->mutex);
    const std::string reasoning = TerminalText(std::exchange(buffer->reasoning, {}));
    const std::string text = TerminalText(std::exchange(buffer->text, {}));
    end = buffer->end;
    lock.unlock();
    thinking |= !reasoning.empty();
    absl::FPrintF(stderr, "%s", reasoning);
    if ((end || !text.empty()) && std::exchange(thinking, false)) absl::FPrintF(stderr, "\n\n");
    if (!text.empty()) {
      printed.Update(PrintUninterrupted(text));
      line_open = !text.ends_with('\n');
    }
    const bool interrupted = wakeups.TakeInterrupt();
    line_open |= interrupted;  // the terminal has shown "^C"
    if (!end && (interrupted || !printed.ok())) conversation.Cancel();
  }
  if (line_open) printed.Update(PrintUninterrupted("\n"));
  PARLEY_RETURN_IF_ERROR(printed);
  if (!end->ok()) return absl::Status(end->status().code(), TerminalText(end->status().message()));
  if ((*end)->reached_limit) LogInfo("the answer ends at --max-tokens or the context's length");
  return *end;
}

absl::Status RunChatLoop(Conversation& conversation, UserMessage first) {
  return ChatLoop(conversation, std::move(first)).Run();
}

}  // namespace parley::cli
