#include "synthesis/network.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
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
    size_t steps_per_frame;
    size_t max_steps;  // of a block
    size_t growth;     // a block may be this many times as long as the sound before it
    size_t delay = 0;  // the steps that later stages need beyond those whose sound they give
  };

  onnx::Session encoder;
  std::vector<Stage> stages;
  size_t hop = 1;  // samples for each frame
};

namespace {

using onnx::ElementType;

constexpr size_t kFirstBlockFrames = 12;  // a frame lasts about 12 ms
// A block takes about this many multiplications, or 10 ms, unless its context would then cost more
// than a fifth on top.
constexpr size_t kBlockProducts = 1'000'000'000;
constexpr size_t kMinBlockContexts = 10;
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
    const size_t products = stage.model.size() / sizeof(float) * stage.scale;
    // The stages before the upsampling are cheap beside it, and have long contexts.
    network.stages.emplace_back(
        std::move(session), stage.context, stage.scale, stage.as_image, network.hop,
        std::max(kBlockProducts / products, kMinBlockContexts * stage.context) + 1,
        network.hop * stage.scale == 1 ? 8 : 2);
    network.hop *= stage.scale;
    if (network.hop > kMaxHop) return Misshapen();
  }
  for (size_t later = 0; Network::Stage& stage : std::views::reverse(network.stages)) {
    stage.delay = (later + stage.scale - 1) / stage.scale;
    later = stage.delay + stage.context;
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
  rendering.windows_.resize(network.stages.size() + 1);
  rendering.windows_[0] = {frames.size() / steps, {frames.begin(), frames.end()}, 0, true};
  if (staged && outputs[1].values<float>().size() != ids.size()) return Misshapen();
  double end = 0;
  for (size_t i = 0; i < ids.size(); ++i) {
    end += staged ? outputs[1].values<float>()[i] : static_cast<double>(steps) / ids.size();
    rendering.ends_.push_back(network.hop * std::min<size_t>(std::llround(end), steps));
  }
  return rendering;
}

absl::Status Rendering::Advance(std::vector<float>& samples) {
  for (size_t stage = network_->stages.size(); stage-- > 0;) {
    if (Ready(stage) == 0) continue;
    PARLEY_RETURN_IF_ERROR(RunStage(stage));
    break;
  }
  Window& sound = windows_.back();
  if (sound.channels != 1) return Misshapen();
  samples.insert(samples.end(), sound.values.begin(), sound.values.end());
  given_ += sound.values.size();
  sound.values.clear();
  return absl::OkStatus();
}

size_t Rendering::Ready(size_t stage) const {
  const Window& window = windows_[stage];
  const size_t unusable = window.done + (window.ended ? 0 : network_->stages[stage].context);
  return window.steps() - std::min(window.steps(), unusable);
}

absl::Status Rendering::RunStage(size_t index) {
  const Network::Stage& stage = network_->stages[index];
  Window& in = windows_[index];
  Window& out = windows_[index + 1];
  // Blocks start short, for an early sound, and then grow, since each repeats its context. They
  // grow no faster than the sound that has been given can cover.
  const size_t frames = std::max(kFirstBlockFrames, stage.growth * given_ / network_->hop);
  const size_t most =
      std::min(stage.max_steps, frames * stage.steps_per_frame + (given_ == 0 ? stage.delay : 0));
  const size_t ready = Ready(index);
  const size_t end = in.done + (ready <= most + most / 4 ? ready : most);
  const size_t steps = std::min(in.steps(), end + stage.context);

  const std::vector<float> block = Join({}, in.values, in.channels, 0, steps);
  std::vector<int64_t> shape = {1, static_cast<int64_t>(in.channels), static_cast<int64_t>(steps)};
  if (stage.as_image) shape.insert(shape.end() - 1, 1);
  const char* name = stage.session.inputs()[0].name.c_str();
  PARLEY_ASSIGN_OR_RETURN(const auto outputs,
                          Run(stage.session, {InputOf<float>(name, shape, block)}, 1, speaker_));
  if (std::cmp_not_equal(outputs[0].shape.back(), steps * stage.scale)) return Misshapen();
  const std::span<const float> values = outputs[0].values<float>();
  out.channels = values.size() / (steps * stage.scale);
  out.values = Join(out.values, values, out.channels, in.done * stage.scale, end * stage.scale);
  out.ended = in.ended && end == in.steps();
  in.done = std::min(end, stage.context);
  in.values = Join({}, in.values, in.channels, end - in.done, in.steps());
  return absl::OkStatus();
}

}  // namespace parley::synthesis
