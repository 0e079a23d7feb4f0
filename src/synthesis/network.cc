#include "synthesis/network.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <utility>

#include "base/errors.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "onnx/session.h"
#include "synthesis/graph_split.h"

namespace parley::synthesis {

struct Network {
  struct Stage {
    onnx::Session session;
    size_t context;
    size_t scale;
    bool as_image;
  };

  onnx::Session encoder;
  std::vector<Stage> stages;
  size_t hop = 1;    // samples for each frame
  double delay = 0;  // the frames that the stages need beyond those whose sound they give
};

namespace {

using onnx::ElementType;

// A frame lasts about 12 ms. Blocks start short, for an early sound, and then grow, because each
// repeats its stages' contexts.
constexpr size_t kFirstBlockFrames = 12;
constexpr size_t kMaxBlockFrames = 72;
constexpr size_t kMaxHop = 4096;
constexpr std::array<int64_t, 1> kOne = {1};

template <typename T>
onnx::Input InputOf(const char* name, std::span<const int64_t> shape, std::span<const T> values) {
  return {name, std::is_same_v<T, float> ? ElementType::kFp32 : ElementType::kInt64, shape,
          std::as_bytes(values)};
}

bool Takes(const onnx::Session& session, std::string_view input) {
  return std::ranges::count(session.inputs(), input, &onnx::TensorInfo::name) > 0;
}

absl::Status Misshapen() {
  return absl::InternalError("the voice gives tensors of another shape than a Piper voice does");
}

// Gives the first `count` outputs, which are floats whose last axis is time.
absl::StatusOr<std::vector<onnx::Output>> Run(const onnx::Session& session,
                                              std::vector<onnx::Input> inputs, size_t count,
                                              const int64_t& speaker) {
  if (Takes(session, kSpeakerInput)) {
    inputs.push_back(InputOf<int64_t>(kSpeakerInput, kOne, {&speaker, 1}));
  }
  std::vector<std::string> names;
  for (const auto& output : std::span(session.outputs()).first(count)) names.push_back(output.name);
  PARLEY_ASSIGN_OR_RETURN(std::vector<onnx::Output> outputs, session.Run(inputs, names));
  for (const onnx::Output& output : outputs) {
    if (output.type != ElementType::kFp32 || output.shape.empty() || output.bytes.empty()) {
      return Misshapen();
    }
  }
  return outputs;
}

// Steps [begin, end) of each channel, after that channel of `before`.
std::vector<float> Join(std::span<const float> before, std::span<const float> values,
                        size_t channels, size_t begin, size_t end) {
  std::vector<float> joined;
  joined.reserve(before.size() + channels * (end - begin));
  for (size_t c = 0; c < channels; ++c) {
    const auto head = before.subspan(c * before.size() / channels, before.size() / channels);
    const auto tail = values.subspan(c * values.size() / channels + begin, end - begin);
    joined.insert(joined.end(), head.begin(), head.end());
    joined.insert(joined.end(), tail.begin(), tail.end());
  }
  return joined;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Network>> LoadNetwork(const std::filesystem::path& voice) {
  PARLEY_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(voice));
  const SplitGraph split = Split(file.bytes());
  PARLEY_ASSIGN_OR_RETURN(onnx::Session encoder, onnx::Session::OpenPart(split.encoder, voice));
  if (!Takes(encoder, "input") || !Takes(encoder, "input_lengths") || !Takes(encoder, "scales") ||
      encoder.outputs().empty()) {
    return Invalid(voice.string(),
                   " is no Piper voice, which takes input, input_lengths and scales");
  }
  Network network{std::move(encoder)};
  for (const StageGraph& stage : split.stages) {
    PARLEY_ASSIGN_OR_RETURN(onnx::Session session, onnx::Session::OpenPart(stage.model, voice));
    network.stages.emplace_back(std::move(session), stage.context, stage.scale, stage.as_image);
    network.delay += stage.context / static_cast<double>(network.hop);
    network.hop *= stage.scale;
    if (network.hop > kMaxHop) return Misshapen();
  }
  return std::make_shared<const Network>(std::move(network));
}

absl::StatusOr<Rendering> Rendering::Start(const Network& network, std::span<const int64_t> ids,
                                           const Controls& controls) {
  const std::array<int64_t, 2> shape = {1, std::ssize(ids)};
  const bool staged = !network.stages.empty();
  const float stretch = 1 / controls.speed;
  const std::array scales = {controls.noise_scale, controls.length_scale * (staged ? 1 : stretch),
                             controls.noise_w};
  const std::array<int64_t, 1> three = {scales.size()};
  std::vector inputs = {InputOf("input", shape, ids),
                        InputOf("input_lengths", kOne, std::span<const int64_t>(shape).last(1)),
                        InputOf<float>("scales", three, scales)};
  if (staged) inputs.push_back(InputOf<float>(kStretchInput, kOne, {&stretch, 1}));
  PARLEY_ASSIGN_OR_RETURN(const auto outputs,
                          Run(network.encoder, inputs, staged ? 2 : 1, controls.speaker));
  Rendering rendering(network, controls.speaker);
  const std::span<const float> frames = outputs[0].values<float>();
  const size_t steps = outputs[0].shape.back();
  rendering.frames_ = {frames.size() / steps, {frames.begin(), frames.end()}};
  rendering.windows_.resize(network.stages.size());
  if (staged && outputs[1].values<float>().size() != ids.size()) return Misshapen();
  double end = 0;
  for (size_t i = 0; i < ids.size(); ++i) {
    end += staged ? outputs[1].values<float>()[i] : static_cast<double>(steps) / ids.size();
    rendering.ends_.push_back(network.hop * std::min<size_t>(std::llround(end), steps));
  }
  return rendering;
}

absl::Status Rendering::Advance(std::vector<float>& samples) {
  if (stage_ == 0) TakeBlock();
  const bool last = taken_ == frames_.steps();
  if (!windows_.empty()) PARLEY_RETURN_IF_ERROR(RunStage(last));
  if (++stage_ < windows_.size()) return absl::OkStatus();
  if (block_.channels != 1) return Misshapen();
  samples.insert(samples.end(), block_.values.begin(), block_.values.end());
  stage_ = 0;
  finished_ = last;
  return absl::OkStatus();
}

void Rendering::TakeBlock() {
  block_frames_ = std::clamp(3 * block_frames_, kFirstBlockFrames, kMaxBlockFrames);
  size_t end = taken_ + block_frames_;
  if (taken_ == 0) end += static_cast<size_t>(std::ceil(network_->delay));
  if (end > frames_.steps() || windows_.empty()) end = frames_.steps();
  block_ = {frames_.channels, Join({}, frames_.values, frames_.channels, taken_, end)};
  taken_ = end;
}

absl::Status Rendering::RunStage(bool last) {
  const Network::Stage& stage = network_->stages[stage_];
  auto& [held, done] = windows_[stage_];
  const size_t channels = block_.channels;
  held = {channels, Join(held.values, block_.values, channels, 0, block_.steps())};
  const size_t steps = held.steps();
  std::vector<int64_t> shape = {1, static_cast<int64_t>(channels), static_cast<int64_t>(steps)};
  if (stage.as_image) shape.insert(shape.end() - 1, 1);
  const char* name = stage.session.inputs()[0].name.c_str();
  PARLEY_ASSIGN_OR_RETURN(
      const auto outputs,
      Run(stage.session, {InputOf<float>(name, shape, held.values)}, 1, speaker_));
  // The first block is longer than the delay, so every stage has something to give.
  const size_t end = last ? steps : steps - stage.context;
  if (std::cmp_not_equal(outputs[0].shape.back(), steps * stage.scale)) return Misshapen();
  const std::span<const float> values = outputs[0].values<float>();
  block_.channels = values.size() / (steps * stage.scale);
  block_.values = Join({}, values, block_.channels, done * stage.scale, end * stage.scale);
  done = std::min(end, stage.context);
  held.values = Join({}, held.values, channels, end - done, steps);
  return absl::OkStatus();
}

}  // namespace parley::synthesis
