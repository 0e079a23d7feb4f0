// Whisper's log-mel spectrogram.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "nn/device.h"
#include "transformer/steps.h"

namespace parley::transformer {

// Immutable.
class LogMel {
 public:
  static constexpr int kSampleRate = 16000;
  static constexpr int kHop = 160;  // samples from a frame to the next

  LogMel(int bins, const nn::Device& device);
  LogMel(const LogMel&) = delete;
  LogMel& operator=(const LogMel&) = delete;

  // Fills `features`, as [frame][bin], from samples within ±1. These are padded with zeros to kHop
  // for each frame, and must not be more than that.
  Steps Run(nn::Queue& queue, std::span<const float> samples, std::span<float> features) const;

 private:
  struct Filter {
    int first = 0;
    std::vector<float> weights;
  };

  static std::vector<Filter> MakeFilters(int bins);

  const nn::Device& device_;
  const std::vector<Filter> filters_;
  std::vector<std::byte> transform_bytes_;
  std::unique_ptr<nn::Weights> transform_;
};

}  // namespace parley::transformer
