#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "frontend/openai/audio/transcript_json.h"
#include "frontend/openai/realtime/channel.h"

namespace parley::frontend::openai {

// Tells a realtime client of its turns, which are the items of OpenAI's conversation, as a speech
// model's transcripts come. Times are seconds of the session's audio.
class Turns {
 public:
  // The arguments must outlive this object, and may change.
  Turns(const Channel& channel, const SessionSettings& settings)
      : channel_(channel), settings_(settings) {}

  // The transcripts that follow are of a new stream, which starts at `origin`. The turn goes on.
  void BeginStream(double origin) { origin_ = origin; }

  void Take(const Transcript& transcript);

  // Ends the turn's audio. Its last transcripts may still come, and then Complete or Fail must.
  void Commit(double now);
  void Complete();
  // False if the client knows of no turn that could fail.
  bool Fail(const absl::Status& status, double now);
  void Discard(double now);

  double start() const { return turn_.start; }

 private:
  struct Turn {
    std::string id = RandomId("item_");
    double start = 0;
    double end = 0;
    bool speaking = false;
    bool committed = false;
    double first_word = 0;  // its start, in the stream's time
    TranscriptText finals;
    TranscriptText deltas;
    double deltas_end = 0;
    // What the deltas hold of the open utterance's text.
    std::string settled;
  };

  void TakePartial(const Transcript& partial);
  void StartSpeech(const Word& first);
  void StopSpeech(double now);
  void SendDelta(const Transcript& transcript);
  void SendAboutTurn(std::string_view type, std::string_view members);

  const Channel& channel_;
  const SessionSettings& settings_;
  double origin_ = 0;
  Turn turn_;
  std::string previous_id_;
};

}  // namespace parley::frontend::openai
