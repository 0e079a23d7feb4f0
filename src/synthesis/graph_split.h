// Cuts the graph of a VITS model, such as a Piper voice, so that its sound can be streamed.
//
// The encoder reads a whole phrase and gives frames. All that follows it is convolutional, so a
// window of frames gives exactly the sound that the whole would, except near the window's edges.
// That part is cut into stages, each of which repeats only the little context that it needs itself.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace parley::synthesis {

// The input that chooses among several speakers.
inline constexpr const char* kSpeakerInput = "sid";
// An input that a split graph's encoder gains: a factor for all durations. Piper's own factor comes
// before they are rounded up, so halving it makes speech only 1.6 times as fast.
inline constexpr const char* kStretchInput = "stretch";

struct StageGraph {
  std::string model;  // an ONNX file's bytes
  std::string input;
  std::string output;
  int context = 0;        // how many steps of the input, on each side, affect a step of the output
  int scale = 1;          // steps of the output for each of the input
  bool as_image = false;  // its input is [1, channels, 1, steps] instead of [1, channels, steps]
};

struct SplitGraph {
  // Its outputs are the first stage's input and, if there are stages, each id's length in frames.
  std::string encoder;
  // None for a graph that is not understood. The encoder is then all of it, and gives the sound.
  std::vector<StageGraph> stages;
};

// Goes by the ops alone, since the names differ with the version of PyTorch that wrote the file.
SplitGraph Split(std::string_view model);

}  // namespace parley::synthesis
