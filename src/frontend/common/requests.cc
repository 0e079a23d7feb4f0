#include "frontend/common/requests.h"

#include <algorithm>
#include <random>

namespace parley::frontend {

std::string RandomId(std::string_view prefix) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz234567";
  thread_local std::random_device source("/dev/urandom");
  std::string id(prefix);
  for (int draw = 0; draw < 4; ++draw) {
    unsigned bits = source();
    for (int i = 0; i < 6; ++i, bits /= kLetters.size()) id += kLetters[bits % kLetters.size()];
  }
  return id;
}

serving::Tensor BytesInput(const serving::ModelSpec& model, std::string name,
                           std::string_view element) {
  serving::Tensor tensor{.name = std::move(name),
                         .type = serving::DataType::kBytes,
                         .shape = serving::Shape(model.max_batch_size > 0 ? 2 : 1, 1)};
  serving::AppendBytesElement(element, tensor.data);
  return tensor;
}

std::string_view BytesOutput(const serving::Response& response, std::string_view name) {
  const auto output = std::ranges::find(response.outputs, name, &serving::Tensor::name);
  if (output == response.outputs.end()) return {};
  std::string_view data = output->data;
  return serving::TakeBytesElement(data).value_or("");
}

AudioSequence::AudioSequence(serving::ModelHandle model, Parameters parameters,
                             std::vector<std::string> outputs)
    : model_(std::move(model)), parameters_(std::move(parameters)), outputs_(std::move(outputs)) {}

serving::Request AudioSequence::Next(std::string_view audio, Cut cut) {
  serving::Request request{.sequence_id = id_,
                           .start = !open_,
                           .end = cut == Cut::kEnd,
                           .outputs = outputs_,
                           .plain = true,
                           .tied = true};
  request.inputs.push_back(BytesInput(model_->spec(), "AUDIO", audio));
  if (request.start) request.parameters = parameters_;
  if (cut == Cut::kFinalize) request.parameters.emplace_back("finalize", true);
  open_ = !request.end;
  return request;
}

}  // namespace parley::frontend
