// Live speech recognition, with Parley's speech models or NVIDIA's Kaldi back end.
//
//   SpeechOptions options;
//   options.sample_rate = 16000;
//   options.on_result = [](SpeechResult result) { if (result.text) Show(*result.text); };
//   SpeechStream stream = SpeechStream::Open(client, *FindSpeechModel(client), options).value();
//   while (size_t count = Record(samples)) stream.Write(samples, count);
//   StatusOr<SpeechResult> last = stream.Finish();
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "parley/client/client.h"
#include "parley/client/reconnect.h"

namespace parley::client {

// What a speech model takes and gives.
struct SpeechModel {
  std::string name;
  // The length to which WAV_DATA is padded; 0 if the model takes any.
  size_t fixed_samples = 0;
  bool batched = false;
  // It has the input WAV_DATA_DIM.
  bool has_sample_count = false;
  std::vector<std::string> outputs;
};

// Asks the server. No name means its only speech model, or the one named "default"; otherwise it is
// INVALID_ARGUMENT.
StatusOr<SpeechModel> FindSpeechModel(const Client& client, const std::string& name = "",
                                      const CallOptions& options = {});

// The same for a voice model, which takes the requests of a speech model. An empty name means the
// server's only voice model.
StatusOr<SpeechModel> FindVoiceModel(const Client& client, const std::string& name = "",
                                     const CallOptions& options = {});

// A request with those samples (floats) as its inputs, for callers that run sequences themselves.
// There must be no more than `model.fixed_samples`, if that is set.
InferRequest MakeSpeechRequest(const SpeechModel& model, Buffer samples);

struct SpeechChunk {
  // Floats in the 16-bit range (±32768), any number of them.
  Buffer samples;
  // Ends the recording. A further chunk starts a new one on the same stream.
  bool last = false;
  // If not empty, replaces the outputs of SpeechOptions.
  std::vector<std::string> outputs;
  // Such as "finalize". They go with the chunk's last request.
  Parameters parameters;
};

struct SpeechResult {
  // An error harms only its own recording.
  Status status;
  // The stream's recordings and accepted chunks are each counted from 0.
  uint64_t recording = 0;
  uint64_t chunk = 0;
  // A long chunk goes as several requests. This answers the last of them.
  bool covers_chunk = false;
  // The chunk's last result, which may have no outputs. Each chunk gets one, unless the stream
  // ends.
  bool chunk_done = false;
  // The chunk is its recording's last.
  bool last_chunk = false;

  // The outputs TEXT, CTM, RESULT and RAW_LATTICE, where they came.
  std::optional<std::string> text;
  std::optional<std::string> ctm;
  std::optional<std::string> json;
  std::optional<std::string> lattice;
};

struct SpeechOptions {
  CallOptions call;
  // 0 for the model's.
  int sample_rate = 0;
  // Sent at the start of each recording, such as "segments" or "phrases".
  Parameters parameters;
  // Asked of a recording's last chunk, and of the others. Empty means all that the model has.
  std::vector<std::string> final_outputs;
  std::vector<std::string> partial_outputs = {"TEXT"};

  // As the callbacks of StreamOptions.
  std::function<void(SpeechResult)> on_result;
  std::function<void(Status)> on_end;
  std::function<void()> on_room;

  // The stream is full when either this many samples or chunks are unanswered.
  size_t max_unanswered_samples = size_t{1} << 22;
  size_t max_unanswered_chunks = 4096;
  // How long Push and Write wait for room.
  std::chrono::microseconds send_timeout = std::chrono::minutes(1);

  // If set, a lost stream is opened again, and gets the audio since the last final result. It needs
  // `sample_rate`.
  std::optional<ReconnectOptions> reconnect;
};

// Recordings, one after another, on one Stream. It needs no thread of its own. Thread-safe, except
// for moving, Detach and destruction. Methods that Stream also has behave as they do there.
class SpeechStream {
 public:
  static StatusOr<SpeechStream> Open(const Client& client, SpeechModel model,
                                     SpeechOptions options = {});

  SpeechStream();
  SpeechStream(SpeechStream&& other) noexcept;
  SpeechStream& operator=(SpeechStream&& other) noexcept;
  ~SpeechStream();

  // A chunk is accepted whole or not at all. They wait, and refuse, as Send and TrySend do.
  Status Push(const SpeechChunk& chunk);
  Status TryPush(const SpeechChunk& chunk);
  // Push, of a chunk that is not the last.
  Status Write(const float* samples, size_t count);
  Status Write(const int16_t* samples, size_t count);

  // Ends the open recording, if there is one, and then the stream. Gives the last recording's
  // final outputs, or else the stream's first error.
  StatusOr<SpeechResult> Finish(std::chrono::microseconds timeout = {});
  void Cancel();
  void Detach();

 private:
  class State;

  std::shared_ptr<State> state_;
  Stream stream_;
};

}  // namespace parley::client
