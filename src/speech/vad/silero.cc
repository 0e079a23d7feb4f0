#include "speech/vad/silero.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>
#include <utility>

#include "hub/safetensors/checkpoint.h"
#include "nn/cpu/cpu_device.h"
#include "speech/vad/silero_files.h"
#include "transformer/weight_reader.h"

namespace parley::speech {
namespace {

using nn::PostOp;
using transformer::ComputedLinear;

constexpr int kContext = VadState::kContext;
constexpr int kHidden = VadState::kHidden;
// A frame with its context and a mirrored end makes four half-overlapping windows.
constexpr int kWindow = 256;
constexpr int kWindows = 4;
constexpr int kBins = kWindow / 2 + 1;
constexpr int kTaps = 3;
// Frames go through the layers in blocks that stay in the CPU's cache.
constexpr int kBlockFrames = 48;

constexpr float kTargetPeak = 0.25F;
constexpr float kMaxGain = 30;
constexpr float kPeakDecay = 0.93F;  // for each frame, which is 20 dB a second
constexpr int kFramesToForget = 4;

class Weights {
  // First, since the members below are made from it.
  const hub::Checkpoint checkpoint_ = hub::Checkpoint::Parse("Silero VAD", SileroWeights()).value();

  std::vector<float> Read(const std::string& name, const std::vector<int64_t>& shape) const {
    const hub::StoredTensor* tensor = checkpoint_.Find(name, shape).value();
    std::vector<float> values(tensor->elements);
    if (!tensor->Read(0, values).ok()) throw std::runtime_error("Silero VAD's weights are damaged");
    return values;
  }

  // A convolution over the few columns of one frame, as a dense matrix.
  ComputedLinear Convolution(const std::string& name, int inputs, int outputs, int columns,
                             int stride) const {
    const std::vector<float> kernel = Read(name + ".weight", {outputs, inputs, kTaps});
    const std::vector<float> bias = Read(name + ".bias", {outputs});
    std::vector<float> rows;
    std::vector<float> biases;
    for (int centre = 0; centre < columns; centre += stride) {
      biases.insert(biases.end(), bias.begin(), bias.end());
      for (int i = 0; i < outputs * columns * inputs; ++i) {
        const int tap = i / inputs % columns - centre + kTaps / 2;
        const int channels = i / (columns * inputs) * inputs + i % inputs;
        rows.push_back(tap < 0 || tap >= kTaps ? 0 : kernel[channels * kTaps + tap]);
      }
    }
    return {nn::CpuDevice(), rows, columns * inputs, biases};
  }

  ComputedLinear Gates(const std::string& kind) const {
    return {nn::CpuDevice(), Read("lstm_cell.weight_" + kind, {4 * kHidden, kHidden}), kHidden,
            Read("lstm_cell.bias_" + kind, {4 * kHidden})};
  }

 public:
  static constexpr std::array kWidths{kWindows * kBins, 4 * 128, 2 * 64, 64, kHidden};

  const ComputedLinear fourier{nn::CpuDevice(), Read("stft_conv.weight", {2 * kBins, 1, kWindow}),
                               kWindow};
  const std::array<ComputedLinear, 4> layers{
      Convolution("conv1", kBins, 128, 4, 1), Convolution("conv2", 128, 64, 4, 2),
      Convolution("conv3", 64, 64, 2, 2), Convolution("conv4", 64, kHidden, 1, 1)};
  const ComputedLinear input_gates = Gates("ih");
  const ComputedLinear hidden_gates = Gates("hh");
  const std::vector<float> output = Read("final_conv.weight", {1, kHidden, 1});
  const float output_bias = Read("final_conv.bias", {1})[0];
};

// Runs frames in the order in which they are added.
class Block {
 public:
  // The frames of one round belong to different streams, so the LSTM takes them at once.
  void Add(const VadInput& input, std::span<const float> samples, int round) {
    CutWindows(*input.state, samples, &host_[frames_.size() * kWindows * kWindow]);
    frames_.push_back({&input, round});
    if (frames_.size() == kBlockFrames) Run();
  }

  void Run() {
    if (frames_.empty()) return;
    ComputeInputGates();
    for (int first = 0, end = 0; first < std::ssize(frames_); first = end) {
      while (end < std::ssize(frames_) && frames_[end].round == frames_[first].round) ++end;
      Recur(first, end - first);
    }
    frames_.clear();
  }

  void Clear() { frames_.clear(); }

 private:
  struct Frame {
    const VadInput* input;
    int round;
  };

  static const Weights& weights() {
    static const auto* const kept = new Weights;  // workers may still run while the process exits
    return *kept;
  }

  static void CutWindows(VadState& state, std::span<const float> samples, float* windows) {
    constexpr int kEnd = kContext + kFrameSamples;
    std::array<float, kEnd + kContext> padded{};
    std::ranges::copy(samples, std::ranges::copy(state.context, padded.begin()).out);
    std::copy_n(&padded[kFrameSamples], kContext, state.context.begin());
    std::reverse_copy(&padded[kEnd - kContext - 1], &padded[kEnd - 1], &padded[kEnd]);
    state.peak = std::max(state.peak * kPeakDecay, kTargetPeak / kMaxGain);
    for (const float sample : padded) state.peak = std::max(state.peak, std::abs(sample));
    const float gain = state.adapts ? kTargetPeak / std::clamp(state.peak, 0.0F, kTargetPeak) : 1;
    for (int i = 0; i < kWindows * kWindow; ++i) {
      windows[i] = gain * padded[i / kWindow * (kWindow / 2) + i % kWindow];
    }
  }

  void ComputeInputGates() {
    const int rows = std::ssize(frames_);
    const size_t windows = size_t{kWindows} * rows;
    queue_->Upload(std::span(host_).first(windows * kWindow), *in_, 0);
    queue_->Project({in_.get(), 0, rows * kWindows, kWindow},
                    weights().fourier.With(PostOp::kStore),
                    {out_.get(), 0, rows * kWindows, 2 * kBins});
    queue_->Download(*out_, 0, std::span(host_).first(windows * 2 * kBins));
    for (size_t window = 0; window < windows; ++window) {
      const float* parts = &host_[window * 2 * kBins];
      for (int i = 0; i < kBins; ++i) {
        host_[window * kBins + i] =
            std::sqrt(parts[i] * parts[i] + parts[kBins + i] * parts[kBins + i]);
      }
    }
    queue_->Upload(std::span(host_).first(windows * kBins), *in_, 0);
    for (size_t i = 0; i < weights().layers.size(); ++i) {
      queue_->Project({in_.get(), 0, rows, Weights::kWidths[i]},
                      weights().layers[i].With(PostOp::kRelu),
                      {out_.get(), 0, rows, Weights::kWidths[i + 1]});
      std::swap(in_, out_);
    }
    queue_->Project({in_.get(), 0, rows, kHidden}, weights().input_gates.With(PostOp::kStore),
                    {out_.get(), 0, rows, 4 * kHidden});
  }

  void Recur(int first, int rows) {
    const nn::Matrix gates{out_.get(), size_t{4} * kHidden * first, rows, 4 * kHidden};
    const nn::Matrix hidden{in_.get(), 0, rows, kHidden};
    const nn::Matrix cells = hidden.RowRange(rows, rows);
    for (int row = 0; row < rows; ++row) {
      const VadState& state = *frames_[first + row].input->state;
      queue_->Upload(state.hidden, *in_, size_t{kHidden} * row);
      queue_->Upload(state.cell, *in_, size_t{kHidden} * (rows + row));
    }
    queue_->Project(hidden, weights().hidden_gates.With(PostOp::kAdd), gates);
    queue_->Lstm(gates, cells, hidden);
    for (int row = 0; row < rows; ++row) {
      const VadInput& input = *frames_[first + row].input;
      VadState& state = *input.state;
      queue_->Download(*in_, size_t{kHidden} * row, state.hidden);
      queue_->Download(*in_, size_t{kHidden} * (rows + row), state.cell);
      float logit = weights().output_bias;
      for (int i = 0; i < kHidden; ++i)
        logit += std::max(state.hidden[i], 0.0F) * weights().output[i];
      input.probabilities->push_back(1 / (1 + std::exp(-logit)));
      if (state.adapts) ForgetAtPause(state, input.probabilities->back());
    }
  }

  // Only after speech, since what it has learnt of steady music or noise keeps that out.
  static void ForgetAtPause(VadState& state, float probability) {
    if (probability >= kSpeechOffset) {
      state.speech_frames = std::min(state.speech_frames + 1, kMinSpeechFrames);
      state.quiet_frames = 0;
      return;
    }
    state.quiet_frames = std::min(state.quiet_frames + 1, kFramesToForget);
    if (state.quiet_frames < kFramesToForget) return;
    if (std::exchange(state.speech_frames, 0) == kMinSpeechFrames) state.hidden = state.cell = {};
  }

  std::vector<Frame> frames_;
  std::vector<float> host_ = std::vector<float>(size_t{kBlockFrames} * kWindows * 2 * kBins);
  const std::unique_ptr<nn::Queue> queue_ = nn::CpuDevice().NewQueue();
  std::unique_ptr<nn::Buffer> in_ = nn::CpuDevice().Allocate(host_.size());
  std::unique_ptr<nn::Buffer> out_ = nn::CpuDevice().Allocate(host_.size());
};

}  // namespace

void DetectSpeech(std::span<const VadInput> batch) {
  static thread_local Block block;
  block.Clear();  // in case the last call threw
  for (size_t start = 0, added = 1; added > 0; start += kFrameSamples) {
    added = 0;
    for (const VadInput& input : batch) {
      if (start >= input.samples.size()) continue;
      const size_t count = std::min<size_t>(kFrameSamples, input.samples.size() - start);
      block.Add(input, input.samples.subspan(start, count),
                static_cast<int>(start / kFrameSamples));
      ++added;
    }
  }
  block.Run();
}

}  // namespace parley::speech
