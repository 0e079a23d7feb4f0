#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "parley/transcript.h"

namespace parley::voice {

// What the user has said since the last turn ended, and whether they are still speaking.
class UserTurn {
 public:
  // With this much text, a turn ends even if more words follow at once.
  static constexpr size_t kMaxBytes = 64 << 10;

  // Takes a chunk's transcripts, and leaves the closed ones in the list.
  void Hear(std::vector<Transcript>& transcripts);
  // Puts the words of the turn before in front of these.
  void Continue(std::string earlier);
  // Forgets the closed utterances, and returns their words.
  std::string TakeClosed();

  std::string text() const;
  bool has_closed() const { return !closed_.empty(); }
  double silence() const { return open_.silence; }
  // Nothing until speech has begun.
  std::optional<TimeRange> times() const;

  // Whether the words are enough to interrupt. A cough or a listener's "mm-hm" is not.
  bool TakesFloor(int open_words) const;
  // Whether they may yet be.
  bool MayTakeFloor() const;
  // Whether the text is what the turn would end with, if no more speech came.
  bool InPause() const;
  // Whether an endpoint has come. Speech that has begun since puts it off, unless `open_words` is
  // 0.
  bool AtEndpoint(int open_words) const;

 private:
  bool InUtterance() const;

  std::string closed_;
  bool closed_matters_ = false;  // it has more than fillers
  bool at_endpoint_ = false;
  double closed_start_ = 0;
  double closed_end_ = 0;
  Transcript open_;
};

}  // namespace parley::voice
