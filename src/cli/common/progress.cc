#include "cli/common/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "base/log.h"

namespace parley::cli {
namespace {

constexpr auto kDrawInterval = std::chrono::milliseconds(100);
constexpr auto kLogInterval = std::chrono::seconds(30);
constexpr int kBarWidth = 20;

bool IsCapableTerminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

size_t Columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
}

std::string HoursMinutesSeconds(double seconds) {
  const auto whole = static_cast<int64_t>(std::min(seconds, 1e9));
  return absl::StrFormat("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string Printable(std::string text) {
  std::ranges::replace_if(text, absl::ascii_iscntrl, ' ');
  return text;
}

}  // namespace

Progress::Progress(size_t files) : terminal_(IsCapableTerminal()), files_(files) {}

void Progress::Advance(double seconds, double share) {
  if (files_ == 0) return;
  const Clock::time_point now = Clock::now();
  if (terminal_ ? drawn_ && now - updated_ < kDrawInterval : now - updated_ < kLogInterval) return;
  updated_ = now;

  const double elapsed = std::chrono::duration<double>(now - start_).count();
  std::string text = HoursMinutesSeconds(seconds) + " of audio";
  if (files_ > 1) text = absl::StrFormat("%d of %d files, %s", ended_, files_, text);
  if (share > 0) {  // a pipe has no known length
    text = absl::StrFormat("%.0f%%, %s", 100 * share, text);
    if (elapsed > 2) text += ", " + HoursMinutesSeconds(elapsed * (1 - share) / share) + " left";
  }
  if (!terminal_) return LogInfo(text);
  const std::string bar(static_cast<size_t>(share * kBarWidth), '=');
  Draw(absl::StrFormat("[%-*s] %s", kBarWidth, bar, text).substr(0, Columns() - 1));
}

void Progress::ShowPartial(const std::string& words) {
  if (!terminal_) {
    if (!words.empty()) std::fprintf(stderr, "partial: %s\n", Printable(words).c_str());
    return;
  }
  // The latest words that fit. No character is wider than it has bytes.
  size_t from = words.size() - std::min(words.size(), Columns() - 1);
  while ((words[from] & 0xC0) == 0x80) ++from;
  Draw(words.substr(from));
}

void Progress::Draw(std::string line) {
  std::fprintf(stderr, "\r%s\x1b[K", Printable(std::move(line)).c_str());
  drawn_ = true;
}

void Progress::Clear() {
  if (std::exchange(drawn_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace parley::cli
