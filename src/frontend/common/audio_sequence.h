#pragma once

#include <string>

#include "base/random_id.h"
#include "serving/model.h"
#include "serving/request.h"

namespace parley::frontend {

// Makes the Recognition requests of an audio stream that lives no longer than its connection.
class AudioSequence {
 public:
  enum class Cut { kNone, kFinalize, kEnd };

  AudioSequence(serving::ModelHandle model, serving::StreamSetup setup, Partial partial);

  const serving::ModelHandle& model() const { return model_; }
  bool open() const { return open_; }

  // The request for the next chunk. The one after kEnd has `start` set again.
  serving::Request Next(std::string audio, Cut cut = Cut::kNone);
  // Makes the next request start afresh, which drops the audio that kEnd would transcribe.
  void Restart() { open_ = false; }

 private:
  serving::ModelHandle model_;
  serving::StreamSetup setup_;
  Partial partial_;
  std::string id_ = RandomId("stream-");
  bool open_ = false;
};

}  // namespace parley::frontend
