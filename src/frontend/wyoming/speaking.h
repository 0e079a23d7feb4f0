// Text-to-speech on one Wyoming connection: from the client's events to requests, and from the
// responses to the server's events.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "frontend/common/site.h"
#include "frontend/wyoming/events.h"
#include "serving/model.h"

namespace parley::frontend::wyoming {

// A fault fails one text with an error event, and the connection goes on. Give it the next event
// only once the last request has been answered.
class Speaking {
 public:
  struct Step {
    std::string reply;  // events to send
    serving::ModelHandle model;
    std::optional<serving::Request> request;  // to submit to the model
  };

  explicit Speaking(const Site& site) : site_(site) {}

  // For an event whose type starts with "synthesize".
  Step Take(const Event& event);
  // The events to send.
  std::string Answer(const serving::Response& response);

 private:
  absl::Status Open(const Event& event);
  Step Ask(std::string text, bool end);
  // Ends the text, with that error if there is one.
  std::string Close(const absl::Status& status);

  const Site& site_;
  bool streaming_ = false;  // from synthesize-start to synthesize-stop
  bool owes_stopped_ = false;
  serving::ModelHandle model_;  // null unless a text is open
  std::string sequence_id_;
  SynthesisOptions options_;
  bool asked_ = false;
  bool ending_ = false;
  bool sounding_ = false;  // audio-start has been sent
};

}  // namespace parley::frontend::wyoming
