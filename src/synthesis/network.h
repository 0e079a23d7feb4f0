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

  // Runs one stage on one block. If that is the last stage, it appends samples within ±1.
  absl::Status Advance(std::vector<float>& samples);
  bool finished() const { return finished_; }

  // The sample at which the first `ids` ids, at least one, have been said.
  size_t EndOf(size_t ids) const { return ends_[ids - 1]; }

 private:
  // Channels of equal length, one after the other.
  struct Signal {
    size_t steps() const { return values.size() / channels; }

    size_t channels = 1;
    std::vector<float> values;
  };
  // A stage's input that is still needed.
  struct Window {
    Signal held;
    size_t done = 0;  // the steps at its start that are only context
  };

  Rendering(const Network& network, int64_t speaker) : network_(&network), speaker_(speaker) {}
  void TakeBlock();
  absl::Status RunStage(bool last);

  const Network* network_;
  int64_t speaker_;
  std::vector<size_t> ends_;
  Signal frames_;
  size_t taken_ = 0;  // of the frames
  size_t block_frames_ = 0;
  Signal block_;  // on its way to stage_
  size_t stage_ = 0;
  std::vector<Window> windows_;
  bool finished_ = false;
};

}  // namespace parley::synthesis
