#include "cli/common/audio_feed.h"

#include <unistd.h>

#include <algorithm>
#include <exception>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "cli/common/timings.h"

namespace parley::cli {
namespace {

// Makes pieces shorter at very high rates, or with very many separate channels.
constexpr size_t kMaxPieceSamples = 1 << 19;

}  // namespace

void AudioFeed::ReadAsync(Callback done) {
  auto task = [self = shared_from_this(), done = std::move(done)]() mutable {
    absl::StatusOr<AudioPiece> piece;
    try {
      piece = self->Read();
    } catch (const std::exception& error) {
      piece = absl::InternalError(absl::StrCat(self->name_, ": ", error.what()));
    }
    std::move(done)(std::move(piece));
  };
  if (may_wait_) {
    // Detached, since a silent pipe must not keep the program from ending.
    std::thread(std::move(task)).detach();
  } else {
    executor_.Post(WorkClass::kFiles, std::move(task));
  }
}

absl::StatusOr<AudioPiece> AudioFeed::Read() {
  using media::AudioReader;
  const std::chrono::nanoseconds before = ThreadCpuTime();
  if (!reader_) {
    PARLEY_ASSIGN_OR_RETURN(
        reader_, file_ == "-" ? AudioReader::OpenDescriptor(STDIN_FILENO, name_, options_.raw)
                              : AudioReader::OpenFile(file_, options_.raw));
  }
  AudioPiece piece = {.sample_rate = reader_->sample_rate()};
  const size_t tracks = options_.separate_channels ? reader_->channels() : 1;
  const size_t frames =
      std::min<size_t>(options_.piece_seconds * piece.sample_rate, kMaxPieceSamples / tracks);
  if (options_.separate_channels) {
    PARLEY_ASSIGN_OR_RETURN(piece.tracks, reader_->ReadSeparate(frames));
  } else {
    PARLEY_ASSIGN_OR_RETURN(piece.tracks.emplace_back(), reader_->ReadMixed(frames));
  }
  piece.last = reader_->ended();
  piece.fraction_read = reader_->fraction_read();
  if (piece.last) piece.warnings = reader_->warnings();
  piece.decoding = ThreadCpuTime() - before;
  return piece;
}

}  // namespace parley::cli
