// Text to speech inside your own process.
//
//   auto synthesizer = parley::Synthesizer::Load("en_US-ljspeech-medium.onnx");
//   if (!synthesizer.ok()) return synthesizer.status();
//   auto stream = (*synthesizer)->OpenStream({});
//   if (!stream.ok()) return stream.status();
//   if (auto status = (*stream)->Push("Hello, world.", /*last=*/true); !status.ok()) return status;
//   for (bool last = false; !last;) {
//     auto sound = (*stream)->Read();
//     if (!sound.ok()) return sound.status();
//     speaker.Play(sound->samples);
//     last = sound->last;
//   }
#pragma once

#include <cstddef>
#include <filesystem>
#include <future>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "parley/workers.h"

namespace parley {

struct SynthesizerOptions {
  // Where files derived from the voice are kept. Empty means the user's cache folder.
  std::filesystem::path cache_dir;
};

struct SynthesizerInfo {
  int sample_rate = 0;
  std::string language;               // such as "en-US"
  std::vector<std::string> speakers;  // empty if the voice has only one
};

struct SynthesisOptions {
  static constexpr float kMinSpeed = 0.25;
  static constexpr float kMaxSpeed = 4;

  std::string speaker;  // empty is the first
  float speed = 1;
  int sample_rate = 0;  // 0 is the voice's own
  WorkClass work_class = WorkClass::kInteractive;
};

// A piece of a stream's sound.
struct Sound {
  std::vector<float> samples;  // mono, in the 16-bit range (±32768); empty only if `last`
  // How many bytes of the stream's text have been spoken by the end of the piece. It is exact at
  // the end of a clause, and an estimate within one.
  size_t spoken_bytes = 0;
  bool last = false;
};

// One text, which may come in pieces, and its sound. Thread-safe. It keeps its voice alive.
// Destroying it cancels it and does not block, so a callback may do that.
class SynthesisStream {
 public:
  using Callback = absl::AnyInvocable<void(absl::StatusOr<Sound>) &&>;

  static constexpr size_t kMaxTextBytes = 1 << 20;

  virtual ~SynthesisStream() = default;

  // Adds UTF-8 text, and computes nothing. A clause can be spoken once its end has come. A refusal
  // leaves the stream as it was.
  virtual absl::Status Push(std::string_view text, bool last) = 0;

  // Computes the next piece, as soon as there is text for it, so a slow reader costs no memory. One
  // read at a time. Calls `done` exactly once: on a worker thread, which it must not block, or
  // before returning if the read is refused. Text with nothing to pronounce gives no samples.
  virtual void ReadAsync(Callback done) = 0;

  // Ends the stream. An unfinished read gets CANCELLED within one piece.
  virtual void Cancel() = 0;

  // ReadAsync, and waits. Not for use in a callback.
  absl::StatusOr<Sound> Read();
};

// A loaded voice. Thread-safe.
class Synthesizer {
 public:
  // Loads a Piper voice: its .onnx file, which lies beside its .onnx.json, or a folder with one.
  static absl::StatusOr<std::unique_ptr<Synthesizer>> Load(const std::filesystem::path& voice,
                                                           const SynthesizerOptions& options = {});

  virtual ~Synthesizer() = default;

  virtual const SynthesizerInfo& info() const = 0;

  // Quick: nothing is computed before the first read.
  virtual absl::StatusOr<std::unique_ptr<SynthesisStream>> OpenStream(
      const SynthesisOptions& options) = 0;
};

inline absl::StatusOr<Sound> SynthesisStream::Read() {
  std::promise<absl::StatusOr<Sound>> promise;
  auto sound = promise.get_future();
  ReadAsync([promise = std::move(promise)](absl::StatusOr<Sound> read) mutable {
    promise.set_value(std::move(read));
  });
  return sound.get();
}

}  // namespace parley
