// The requests that front ends make up for clients that know no tensors.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "serving/model.h"
#include "serving/request.h"

namespace parley::frontend {

using Parameters = std::vector<std::pair<std::string, serving::Parameter>>;

// The prefix and 24 characters that nobody can guess.
std::string RandomId(std::string_view prefix);

// One BYTES element, with a batch dimension if the model has one.
serving::Tensor BytesInput(const serving::ModelSpec& model, std::string name,
                           std::string_view element);

// The first element of a BYTES output; empty if the response has none.
std::string_view BytesOutput(const serving::Response& response, std::string_view name);

// Makes the requests of an audio stream that lives no longer than its connection. A speech model
// answers them with transcripts; see Request::plain.
class AudioSequence {
 public:
  enum class Cut { kNone, kFinalize, kEnd };

  // `parameters` go with the first request, and `outputs` with each.
  AudioSequence(serving::ModelHandle model, Parameters parameters,
                std::vector<std::string> outputs);

  const serving::ModelHandle& model() const { return model_; }
  bool open() const { return open_; }

  // After kEnd, the next request starts afresh.
  serving::Request Next(std::string_view audio, Cut cut = Cut::kNone);

 private:
  serving::ModelHandle model_;
  Parameters parameters_;
  std::vector<std::string> outputs_;
  std::string id_ = RandomId("stream-");
  bool open_ = false;
};

}  // namespace parley::frontend
