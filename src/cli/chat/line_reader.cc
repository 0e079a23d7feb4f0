#include "cli/chat/line_reader.h"

#include <histedit.h>
#include <langinfo.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <string_view>

#include "base/errors.h"
#include "base/status_macros.h"
#include "parley/engine.h"

namespace parley::cli {
namespace {

constexpr int kHistoryLines = 1000;

// Reads up to and including `last`, or to the end.
absl::StatusOr<std::string> ReadUntil(int last) {
  std::string text;
  for (int c = 0; text.size() <= Session::kMaxContentBytes && (c = std::getchar()) != EOF;) {
    text += static_cast<char>(c);
    if (c == last) break;
  }
  if (std::ferror(stdin) != 0) return absl::ErrnoToStatus(errno, "cannot read standard input");
  return text;
}

absl::Status CheckSize(const std::string& text) {
  if (text.size() <= Session::kMaxContentBytes) return absl::OkStatus();
  return Invalid("a message has more than ", Session::kMaxContentBytes, " bytes; send less");
}

}  // namespace

class LineReader::Editor {
 public:
  Editor() {
    // Models take UTF-8, and in any other locale libedit would drop or garble such characters.
    std::setlocale(LC_CTYPE, "");
    if (std::string_view(nl_langinfo(CODESET)) != "UTF-8") std::setlocale(LC_CTYPE, "C.UTF-8");
    line_ = el_init("parley", stdin, stderr, stderr);
    HistEvent event;
    history(history_, &event, H_SETSIZE, kHistoryLines);
    history(history_, &event, H_SETUNIQUE, 1);
    el_set(line_, EL_HIST, history, history_);
    el_set(line_, EL_EDITOR, "emacs");
    el_set(line_, EL_SIGNAL, 1);
    el_set(line_, EL_CLIENTDATA, this);
    el_set(line_, EL_PROMPT, &Editor::Prompt);
    el_set(line_, EL_BIND, "^R", "em-inc-search-prev", nullptr);
    el_set(line_, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
    el_set(line_, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
    el_source(line_, nullptr);
  }
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;
  ~Editor() {
    el_end(line_);
    history_end(history_);
  }

  // The next line with its line feed; empty at the end of the input, and CANCELLED after a signal.
  absl::StatusOr<std::string> Read(bool continued) {
    prompt_ = continued ? "... " : ">>> ";
    el_set(line_, EL_PREP_TERM, 1);  // before the prompt shows, or an early Ctrl-D is lost
    int count = 0;
    const char* text = el_gets(line_, &count);
    if (text == nullptr) {
      const bool signalled = count < 0 && errno == EINTR;
      std::fputc('\n', stderr);
      if (signalled) return absl::CancelledError();
      return std::string();
    }
    std::string line = text;
    if (HistEvent event; line.size() > 1) {
      history(history_, &event, H_ENTER, line.substr(0, line.find('\n')).c_str());
    }
    return line;
  }

 private:
  static const char* Prompt(EditLine* line) {
    void* self = nullptr;
    el_get(line, EL_CLIENTDATA, &self);
    return static_cast<Editor*>(self)->prompt_;
  }

  History* history_ = history_init();
  EditLine* line_ = nullptr;
  const char* prompt_ = "";
};

LineReader::LineReader() {
  if (isatty(STDIN_FILENO) != 0 && isatty(STDERR_FILENO) != 0) editor_ = std::make_unique<Editor>();
}

LineReader::~LineReader() = default;

absl::StatusOr<std::optional<std::string>> LineReader::Read() {
  for (std::string text;;) {
    absl::StatusOr<std::string> line = editor_ ? editor_->Read(!text.empty()) : ReadUntil('\n');
    if (absl::IsCancelled(line.status())) return std::string();
    if (!line.ok()) return line.status();
    if (line->empty() && text.empty()) return std::nullopt;
    if (line->ends_with('\n')) line->pop_back();
    if (line->ends_with('\r')) line->pop_back();
    text += *line;
    PARLEY_RETURN_IF_ERROR(CheckSize(text));
    if (!line->ends_with('\\')) return text;
    text.back() = '\n';
  }
}

absl::StatusOr<std::string> ReadStandardInput() {
  PARLEY_ASSIGN_OR_RETURN(std::string text, ReadUntil(EOF));
  PARLEY_RETURN_IF_ERROR(CheckSize(text));
  return text;
}

}  // namespace parley::cli
