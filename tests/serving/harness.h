// The serving layer and Triton's adapter, on a fake engine, clock and executor.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "serving/dispatcher.h"
#include "serving/fake_recognizer.h"
#include "serving/models/speech/speech_model.h"
#include "serving/sequence_table.h"
#include "serving/triton/infer.h"
#include "serving/triton/signatures.h"
#include "support/fake_clock.h"
#include "support/manual_executor.h"
#include "support/status.h"

namespace parley::test {

inline constexpr int kStart = 1;
inline constexpr int kEnd = 2;

inline serving::Tensor WavData(const std::vector<float>& samples) {
  const auto* bytes = reinterpret_cast<const char*>(samples.data());
  return {.name = "WAV_DATA",
          .type = serving::DataType::kFp32,
          .shape = {1, std::ssize(samples)},
          .data = {bytes, bytes + samples.size() * sizeof(float)}};
}

inline serving::InferRequest Chunk(serving::SequenceId id, int flags,
                                   const std::vector<float>& samples,
                                   std::shared_ptr<serving::Carrier> carrier = nullptr) {
  return {.sequence_id = std::move(id),
          .start = (flags & kStart) != 0,
          .end = (flags & kEnd) != 0,
          .carrier = std::move(carrier),
          .inputs = {WavData(samples)},
          .outputs = {"TEXT"}};
}

// The output's one element, "(none)", or the error.
inline std::string Output(const serving::InferResponse& response, std::string_view name = "TEXT") {
  if (!response.status.ok()) return response.status.ToString();
  for (const serving::Tensor& tensor : response.outputs) {
    if (tensor.name == name) return tensor.data.substr(4);
  }
  return "(none)";
}

struct Harness {
  using Responses = std::shared_ptr<std::vector<serving::InferResponse>>;

  explicit Harness(serving::SequenceLimits limits = {})
      : table(std::make_shared<serving::SequenceTable>(limits, clock)) {}

  serving::ModelHandle Load(serving::ModelSpec spec, serving::SpeechModelOptions options = {}) {
    const auto loader = [this](const RecognizerOptions&) {
      return std::make_unique<FakeRecognizer>(executor, engine);
    };
    return Must(serving::SpeechModel::Load(std::move(spec), loader, std::move(options), executor));
  }

  // The list fills as the executor runs.
  Responses Send(serving::InferRequest request) const {
    auto responses = std::make_shared<std::vector<serving::InferResponse>>();
    serving::Infer(dispatcher, model, std::move(request),
                   [responses](serving::InferResponse response) {
                     responses->push_back(std::move(response));
                   });
    return responses;
  }

  // Likewise without the adapter.
  std::shared_ptr<std::vector<serving::Response>> SendTyped(serving::Request request) const {
    auto responses = std::make_shared<std::vector<serving::Response>>();
    dispatcher.Submit(model, std::move(request), [responses](serving::Response response) {
      responses->push_back(std::move(response));
    });
    return responses;
  }

  // The final response.
  serving::InferResponse Ask(serving::InferRequest request) {
    const Responses responses = Send(std::move(request));
    executor.RunAll();
    return responses->at(responses->size() - 1);
  }

  EngineLog engine;
  FakeClock clock;
  ManualExecutor executor;
  serving::ModelHandle model = Load(serving::SpeechSpec("fake"));
  std::shared_ptr<serving::SequenceTable> table;
  serving::Repository models;
  serving::Tracer tracer{{}};
  serving::Dispatcher dispatcher{models, *table, tracer, clock};
};

}  // namespace parley::test
