#include "audio.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "parley/audio.h"
#include "task.h"

namespace parley::python {
namespace {

using Array = nb::ndarray<nb::ro, nb::device::cpu>;

constexpr float kFullScale = 32768;
// Lossy decoders and resamplers overshoot.
constexpr float kMaxFloat = 4;

template <typename T>
std::vector<float> Gather(const Array& array, int64_t stride, float gain) {
  const auto* first = static_cast<const char*>(array.data());
  std::vector<float> samples(array.size());
  for (int64_t i = 0; i < std::ssize(samples); ++i) {
    T sample;  // a view of bytes may not be aligned
    std::memcpy(&sample, first + i * stride * int64_t{sizeof(T)}, sizeof(T));
    samples[i] = static_cast<float>(sample) * gain;
  }
  return samples;
}

// The distance between samples. Axes of length 1 do not count.
int64_t Stride(const Array& array) {
  const std::span shape(array.shape_ptr(), array.ndim());
  if (shape.empty() || std::ranges::count_if(shape, [](int64_t size) { return size > 1; }) > 1) {
    Raise(absl::InvalidArgumentError(absl::StrCat(
        "the array has the shape (", absl::StrJoin(shape, ", "),
        "); pass one channel, with the shape (samples,), such as array.mean(axis=",
        shape.empty() ? 0 : std::ranges::min_element(shape) - shape.begin(), ") of floats")));
  }
  return array.stride(std::ranges::max_element(shape) - shape.begin());
}

std::vector<float> CheckScale(std::vector<float> samples) {
  const auto wrong = [](float sample) { return !(std::abs(sample) <= kMaxFloat * kFullScale); };
  if (const auto found = std::ranges::find_if(samples, wrong); found != samples.end()) {
    Raise(absl::InvalidArgumentError(
        absl::StrCat("the array has the value ", *found / kFullScale, "; pass floats within ±1",
                     std::isfinite(*found) ? ", such as array / 32768, or int16" : "")));
  }
  return samples;
}

Recording OfSamples(nb::handle array, std::optional<int> sample_rate) {
  Audio audio{sample_rate.value_or(0), SamplesOf(array)};
  if (!sample_rate) {
    throw nb::value_error("an array does not tell its rate; pass sample_rate, such as 16000");
  }
  const auto faint = [](float sample) { return std::abs(sample) <= 1; };
  if (!audio.samples.empty() && std::ranges::all_of(audio.samples, faint)) {
    audio.warnings.emplace_back(
        "the array is silent; if it was cast from floats to int16, pass the floats");
  }
  return Recording::Samples(std::move(audio));
}

size_t SizeOf(const Recording& recording) {
  if (const auto* bytes = std::get_if<std::string>(&recording.content)) return bytes->size();
  const auto* audio = std::get_if<Audio>(&recording.content);
  return audio == nullptr ? 0 : audio->samples.size() * sizeof(float);
}

Task Read(Recording& recording, int sample_rate, int track) {
  // Bytes hold no descriptor, and a session's clip must not wait behind other recordings.
  const auto start =
      std::holds_alternative<std::filesystem::path>(recording.content) ? InTurn : OnThread;
  return start([=, recording = std::move(recording)](const Sender& sender,
                                                     const std::stop_token& stop) mutable {
    sender.Finish(ReadAudio(std::move(recording), {.track = track}, sample_rate, stop),
                  [](const Audio& audio) {
                    return nb::make_tuple(FloatBytes(audio.samples), audio.sample_rate,
                                          ListOf(audio.warnings, Text));
                  });
  });
}

Task Encode(nb::handle array, int sample_rate, const std::string& format) {
  return OnThread(
      [audio = Audio{sample_rate, SamplesOf(array)}, format](const Sender& sender, const auto&) {
        sender.Finish(EncodeAudio(audio, format),
                      [](const std::string& file) { return nb::bytes(file.data(), file.size()); });
      });
}

}  // namespace

std::vector<float> SamplesOf(nb::handle array) {
  Array view;
  if (!nb::try_cast(array, view, /*convert=*/false)) {
    throw nb::type_error(absl::StrCat("this ", nb::inst_name(array).c_str(),
                                      " is not audio; pass a path, bytes, a binary file, or an "
                                      "array of floats or int16 in the CPU's memory")
                             .c_str());
  }
  const int64_t stride = Stride(view);
  if (view.dtype() == nb::dtype<int16_t>()) return Gather<int16_t>(view, stride, 1);
  if (view.dtype() == nb::dtype<float>())
    return CheckScale(Gather<float>(view, stride, kFullScale));
  if (view.dtype() == nb::dtype<double>()) {
    return CheckScale(Gather<double>(view, stride, kFullScale));
  }
  throw nb::type_error(
      "the array's type is not one of audio; pass float32 or float64 within ±1, or int16");
}

nb::bytes FloatBytes(std::span<const float> samples) {
  nb::bytes bytes(nullptr, samples.size_bytes());
  auto* out = reinterpret_cast<float*>(const_cast<char*>(bytes.c_str()));
  std::ranges::transform(samples, out, [](float sample) { return sample / kFullScale; });
  return bytes;
}

void BindAudio(nb::module_& module) {
  // A call that takes one leaves it empty.
  nb::class_<Recording>(module, "Recording")
      .def_static("of_file", [](const nb::bytes& path) { return Recording::File(PathOf(path)); })
      .def_static("of_bytes",
                  [](const nb::bytes& file) { return Recording::Bytes(std::string(View(file))); })
      .def("size", SizeOf)
      .def_static("of_samples", OfSamples, nb::arg().none(), nb::arg().none());
  module.def("read_audio", Read);
  module.def("encode_audio", Encode);
}

}  // namespace parley::python
