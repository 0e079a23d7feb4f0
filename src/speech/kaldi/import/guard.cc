#include "speech/kaldi/import/guard.h"

#include <fst/flags.h>

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <mutex>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/io-funcs.h"
#include "base/kaldi-error.h"

DECLARE_bool(fst_error_fatal);
// NOLINTBEGIN(readability-identifier-naming)
extern "C" void openblas_set_num_threads(int);
extern "C" [[gnu::weak]] int blas_thread_shutdown_();  // only in builds with threads
// NOLINTEND(readability-identifier-naming)

namespace parley::speech {
namespace {

// Kaldi aborts after it has logged a failed assertion, unless the handler throws first. Its other
// messages would repeat ours or quote what was said, so they are dropped.
void OnKaldiMessage(const kaldi::LogMessageEnvelope& envelope, const char* message) {
  if (envelope.severity == kaldi::LogMessageEnvelope::kAssertFailed) {
    throw kaldi::KaldiFatalError(message);
  }
}

// Messages about damaged files can quote their bytes.
std::string Printable(std::string_view message) {
  std::string text(absl::StripAsciiWhitespace(message.substr(0, 300)));
  for (char& c : text) c = absl::ascii_isprint(c) ? c : '?';
  return text;
}

// Whether the token lies near the end of the file. A network's priors may follow it.
bool ClosesWith(std::istream& in, std::string_view token) {
  const std::streamoff left = BytesLeft(in);
  for (const std::streamoff near : {64 << 10, 8 << 20}) {
    const std::streamoff size = std::min(near, left);
    // Without the last byte, since a token needs a space after it.
    std::string tail(std::max<std::streamoff>(size - 1, 0), '\0');
    in.seekg(-size, std::ios::end).read(tail.data(), std::ssize(tail));
    if (absl::StrContains(tail, token)) return true;
  }
  return false;
}

}  // namespace

absl::Status GuardKaldi(std::string_view context, absl::FunctionRef<void()> call) {
  static std::once_flag configured;
  std::call_once(configured, [] {
    kaldi::SetLogHandler(OnKaldiMessage);
    FST_FLAGS_fst_error_fatal = false;
    openblas_set_num_threads(1);
    // OpenBLAS starts its threads as it loads, and they spin for a while.
    if (blas_thread_shutdown_ != nullptr) blas_thread_shutdown_();
  });
  const auto failure = [&](const char* cause) { return Invalid(context, ": ", Printable(cause)); };
  try {
    call();
  } catch (const kaldi::KaldiFatalError& error) {
    return failure(error.KaldiMessage());
  } catch (const std::exception& error) {
    return failure(error.what());
  }
  return absl::OkStatus();
}

absl::Status ReadWithKaldi(const std::filesystem::path& path,
                           absl::FunctionRef<void(std::istream&)> read) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    return absl::NotFoundError(absl::StrCat("the model file ", path.string(),
                                            " is missing; copy or download the model again"));
  }
  std::ifstream in(path, std::ios::binary);
  if (!in) return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", path.string()));
  return GuardKaldi(absl::StrCat("cannot load ", path.string(),
                                 " (if it is damaged or cut short, copy or download it again)"),
                    [&] { read(in); });
}

bool ReadKaldiHeader(std::istream& in) {
  bool binary = false;
  if (!kaldi::InitKaldiInputStream(in, &binary)) throw std::runtime_error("it is not Kaldi's");
  return binary;
}

std::streamoff BytesLeft(std::istream& in) {
  const std::streampos here = in.tellg();
  const std::streampos end = in.seekg(0, std::ios::end).tellg();
  in.seekg(here);
  return end - here;
}

void RequireWholeObject(std::istream& in) {
  const std::streampos start = in.tellg();
  std::string token;
  in >> std::setw(16) >> token;
  if ((token == "<Nnet3>" || token == "<ConstArpaLm>") && !ClosesWith(in, token.insert(1, "/"))) {
    throw std::runtime_error("it ends before " + token);
  }
  in.clear();
  in.seekg(start);
}

absl::Status Mismatch(const std::filesystem::path& path, std::string_view problem) {
  return Invalid(path.string(), " does not fit the rest of the model: ", problem,
                 "; use files that were made together");
}

}  // namespace parley::speech
