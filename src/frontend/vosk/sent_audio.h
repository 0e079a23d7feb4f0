#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "media/pcm.h"

namespace parley::frontend::vosk {

// What a new sequence must know of a socket's audio so far, to go on where the last one ends.
class SentAudio {
 public:
  // Notes a chunk. The first after Restart gets the half sample that was left over.
  void Add(std::string& chunk);

  // That of a WAV header, or else mono 16-bit samples at `rate`. A header of other samples is an
  // error, since the next sequence would not see it.
  absl::StatusOr<PcmFormat> Format(int rate) const;

  // Gives the seconds since the last restart.
  double Restart(int rate);

 private:
  std::string head_;
  uint64_t bytes_ = 0;
  std::string half_sample_;
};

}  // namespace parley::frontend::vosk
