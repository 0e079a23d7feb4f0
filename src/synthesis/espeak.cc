#include "synthesis/espeak.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unicode/uchar.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <random>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/characters.h"
#include "base/status_macros.h"

namespace parley::synthesis {
namespace {

constexpr const char* kProgram = "espeak-ng";
constexpr size_t kMaxAnswerBytes = 64 << 10;
constexpr long kCloseRange = 436;  // the system call, which older C libraries do not name

absl::StatusOr<std::string> FindProgram() {
  const char* path = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe): nothing sets variables
  for (const std::string_view folder : absl::StrSplit(path != nullptr ? path : "/usr/bin", ':')) {
    std::string file = absl::StrCat(folder, "/", kProgram);
    if (!folder.empty() && access(file.c_str(), X_OK) == 0) return file;
  }
  return absl::FailedPreconditionError(
      "speech output needs the program espeak-ng, which is not on PATH; install it with `sudo "
      "apt-get install espeak-ng` or `sudo dnf install espeak-ng`");
}

// The program sees none of the server's secrets. Even when silent it would look for a sound server.
std::vector<std::string> Environment() {
  std::vector<std::string> variables = {"LC_ALL=C.UTF-8", "PULSE_SERVER=unix:/dev/null"};
  for (const char* name : {"ESPEAK_DATA_PATH", "LD_LIBRARY_PATH", "PATH"}) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): as above
    if (value != nullptr) variables.push_back(absl::StrCat(name, "=", value));
  }
  return variables;
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& each) { return each.data(); });
  return pointers;
}

// Not posix_spawn, which before glibc 2.34 cannot close the clients' sockets, nor fork, which would
// copy the page tables of every model. Signals stay blocked, so that one sent to the whole process
// group leaves the program running while the server drains.
[[gnu::noinline]] pid_t Spawn(char* const* arguments, char* const* variables, int socket) {
  const long open_max = sysconf(_SC_OPEN_MAX);
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  // NOLINTBEGIN(*vfork,*Vfork,bugprone-unsafe-functions): the child makes only system calls
  const pid_t pid = vfork();
  if (pid != 0) return pid;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const int own = fcntl(socket, F_DUPFD, STDERR_FILENO + 1);
  dup2(own, STDIN_FILENO);
  dup2(own, STDOUT_FILENO);
  dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
  if (syscall(kCloseRange, STDERR_FILENO + 1, ~0U, 0) != 0) {
    for (int fd = STDERR_FILENO + 1; fd < open_max; ++fd) close(fd);
  }
  execve(arguments[0], arguments, variables);
  _exit(EXIT_FAILURE);
  // NOLINTEND(*vfork,*Vfork,bugprone-unsafe-functions)
}

// One line in which the program finds no command: those start with a control character, a private
// one or "[[". It drops soft hyphens before it looks, so no square bracket at all may remain.
std::string PlainLine(std::string_view text) {
  std::string line;
  for (size_t at = 0; at < text.size();) {
    const size_t begin = at;
    const UChar32 character = NextCharacter(text, at);
    const auto type = u_charType(character);
    if (character < 0 || type == U_CONTROL_CHAR || type == U_PRIVATE_USE_CHAR) {
      line += ' ';
    } else if (character == '[' || character == ']') {
      line += character == '[' ? '(' : ')';
    } else {
      line += text.substr(begin, at - begin);
    }
  }
  return line + '\n';
}

// A word of another language comes between marks such as "(en)".
void AppendPhonemes(std::string_view line, std::string& phonemes) {
  line = absl::StripAsciiWhitespace(line);
  if (!line.empty() && !phonemes.empty()) phonemes += ' ';
  for (bool in_mark = false; const char c : line) {
    if (!in_mark && c != '(') phonemes += c;
    in_mark = c == '(' || (in_mark && c != ')');
  }
}

absl::Status Ended() { return absl::UnavailableError("espeak-ng ended unexpectedly"); }

}  // namespace

absl::StatusOr<std::string> Espeak::Phonemes(std::string_view clause) {
  const std::string line = PlainLine(clause);
  // It may have been killed since the last call.
  for (int tries = pid_ < 0 ? 1 : 2;; --tries) {
    deadline_ = std::chrono::steady_clock::now() + kTimeout;
    const absl::Status started = pid_ < 0 ? Start() : absl::OkStatus();
    absl::StatusOr<std::string> phonemes = started.ok() ? Ask(line) : started;
    if (!phonemes.ok()) Stop();
    if (tries == 1 || phonemes.status() != Ended()) return phonemes;
  }
}

absl::Status Espeak::Start() {
  PARLEY_ASSIGN_OR_RETURN(const std::string program, FindProgram());
  // It computes its own sound even with -q, and the top speed shortens that.
  std::vector<std::string> arguments = {program, "-q", "--ipa", "-b1", "-s449", "-z", "-v", voice_};
  std::vector<std::string> variables = Environment();
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot start espeak-ng");
  }
  socket_ = ends[0];
  pid_ = Spawn(Pointers(arguments).data(), Pointers(variables).data(), ends[1]);
  const int error = errno;
  close(ends[1]);
  if (pid_ < 0) return absl::ErrnoToStatus(error, "cannot start espeak-ng");

  constexpr std::string_view kSounds = "fklmnpst";
  std::random_device random;
  end_question_ = "[[";
  for (int i = 0; i < 16; ++i) end_question_ += kSounds[random() % kSounds.size()];
  end_question_ += "]]\n";
  const absl::Status sent = Send(end_question_);
  absl::StatusOr<std::string> answer = sent.ok() ? ReadLine() : sent;
  if (answer.status() == Ended() || (answer.ok() && answer->empty())) {
    return absl::FailedPreconditionError(absl::StrCat(
        "espeak-ng does not start with the language \"", voice_, "\"; `espeak-ng -q -v ", voice_,
        " test` shows why, and a newer version may have it"));
  }
  PARLEY_ASSIGN_OR_RETURN(end_answer_, std::move(answer));
  return absl::OkStatus();
}

void Espeak::Stop() {
  if (socket_ >= 0) close(std::exchange(socket_, -1));
  // A host that ignores SIGCHLD has reaped an ended child, whose id may be another's by now.
  if (pid_ > 0 && waitpid(pid_, nullptr, WNOHANG) == 0) {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  pid_ = -1;
  unread_.clear();
}

absl::StatusOr<std::string> Espeak::Ask(std::string_view line) {
  PARLEY_RETURN_IF_ERROR(Send(absl::StrCat(line, end_question_)));
  for (std::string phonemes; phonemes.size() <= kMaxAnswerBytes;) {
    PARLEY_ASSIGN_OR_RETURN(const std::string answer, ReadLine());
    if (answer == end_answer_) return phonemes;
    AppendPhonemes(answer, phonemes);
  }
  return Ended();
}

// A clause fits into the socket's buffer, which the program has emptied.
absl::Status Espeak::Send(std::string_view lines) {
  const ssize_t sent = send(socket_, lines.data(), lines.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  return sent == std::ssize(lines) ? absl::OkStatus() : Ended();
}

absl::StatusOr<std::string> Espeak::ReadLine() {
  size_t end = 0;
  while ((end = unread_.find('\n')) == unread_.npos) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline_ - std::chrono::steady_clock::now());
    pollfd waited = {.fd = socket_, .events = POLLIN};
    if (left.count() <= 0 || poll(&waited, 1, static_cast<int>(left.count())) == 0) {
      return absl::UnavailableError(
          absl::StrCat("espeak-ng gave no answer within ", kTimeout.count(), " s; try again"));
    }
    std::array<char, 4096> buffer{};
    const ssize_t count = recv(socket_, buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) continue;
    if (count <= 0 || unread_.size() > kMaxAnswerBytes) return Ended();
    unread_.append(buffer.data(), count);
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

}  // namespace parley::synthesis
