// A voice's neural network, from phoneme ids to sound. See graph_split.h for its parts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"

namespace parley::synthesis {

// What the network takes besides the ids.
struct Controls {
  float noise_scale = 0;
  float length_scale = 1;
  float noise_w = 0;
  int64_t speaker = 0;
  float speed = 1;
};

struct Network;

absl::StatusOr<std::shared_ptr<const Network>> LoadNetwork(const std::filesystem::path& voice);

// The sound of one phrase, as it is computed. Not thread-safe.
class Rendering {
 public:
  // Runs the encoder. The network must outlive the result.
  static absl::StatusOr<Rendering> Start(const Network& network, std::span<const int64_t> ids,
                                         const Controls& controls);

  // Runs one stage on one block. If that is the last stage, it appends samples within ±1. Not for
  // use once finished.
  absl::Status Advance(std::vector<float>& samples);
  bool finished() const { return windows_.back().ended && windows_.back().values.empty(); }

  // The sample at which the first `ids` ids, at least one, have been said.
  size_t EndOf(size_t ids) const { return ends_[ids - 1]; }

 private:
  // The input that a stage still needs: channels of equal length, one after the other.
  struct Window {
    size_t steps() const { return values.size() / channels; }

    size_t channels = 1;
    std::vector<float> values;
    size_t done = 0;     // the steps at its start that are only context
    bool ended = false;  // no more steps will come
  };

  Rendering(const Network& network, int64_t speaker) : network_(&network), speaker_(speaker) {}
  // How many more steps of its input a stage can give the output for.
  size_t Ready(size_t stage) const;
  absl::Status RunStage(size_t index);

  const Network* network_;
  int64_t speaker_;
  std::vector<size_t> ends_;
  std::vector<Window> windows_;  // of each stage, and then of the sound
  size_t given_ = 0;             // samples
};

}  // namespace parley::synthesis
