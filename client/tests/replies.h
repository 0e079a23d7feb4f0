// Responses for the tests' servers, made with protobuf alone.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "parley/client/messages.h"
#include "parley/client/request.h"

namespace parley::client::test {

namespace pb = inference;

inline auto& AddOutput(pb::ModelInferResponse& response, const std::string& name,
                       const std::string& datatype, const Shape& shape) {
  auto& output = *response.add_outputs();
  output.set_name(name);
  output.set_datatype(datatype);
  output.mutable_shape()->Add(shape.begin(), shape.end());
  return output;
}

// Each input becomes an output.
inline pb::ModelInferResponse Echo(const pb::ModelInferRequest& request) {
  pb::ModelInferResponse response;
  response.set_id(request.id());
  response.set_model_name(request.model_name());
  for (const auto& input : request.inputs()) {
    AddOutput(response, input.name(), input.datatype(),
              {input.shape().begin(), input.shape().end()});
  }
  *response.mutable_raw_output_contents() = request.raw_input_contents();
  return response;
}

inline pb::ModelStreamInferResponse InStream(pb::ModelInferResponse response, bool final = true) {
  (*response.mutable_parameters())["triton_final_response"].set_bool_param(final);
  pb::ModelStreamInferResponse outer;
  outer.mutable_infer_response()->Swap(&response);
  return outer;
}

inline pb::ModelStreamInferResponse EmptyFinal(const std::string& id) {
  pb::ModelInferResponse response;
  response.set_id(id);
  return InStream(response);
}

inline pb::ModelStreamInferResponse Rejection(const std::string& id, const std::string& error) {
  pb::ModelStreamInferResponse outer;
  outer.mutable_infer_response()->set_id(id);
  outer.set_error_message(error);
  return outer;
}

// A speech model's. Each text is shorter than 256 bytes.
inline pb::ModelStreamInferResponse WithTexts(const std::string& id,
                                              const std::map<std::string, std::string>& outputs,
                                              bool final = true) {
  pb::ModelInferResponse response;
  response.set_id(id);
  for (const auto& [name, text] : outputs) {
    AddOutput(response, name, "BYTES", {1, 1});
    response.add_raw_output_contents(std::string{static_cast<char>(text.size()), 0, 0, 0} + text);
  }
  return InStream(response, final);
}

// A language model's.
inline pb::ModelStreamInferResponse Texts(const std::string& id,
                                          const std::vector<std::string>& texts, bool final) {
  pb::ModelInferResponse response;
  response.set_id(id);
  AddOutput(response, "text_output", "BYTES", {static_cast<int64_t>(texts.size())});
  std::string& raw = *response.add_raw_output_contents();
  for (const auto& text : texts) raw += std::string{static_cast<char>(text.size()), 0, 0, 0} + text;
  return InStream(response, final);
}

template <typename T>
std::vector<T> InputOf(const pb::ModelInferRequest& request, int index) {
  const std::string& raw = request.raw_input_contents(index);
  std::vector<T> values(raw.size() / sizeof(T));
  std::copy(raw.begin(), raw.end(), reinterpret_cast<char*>(values.data()));
  return values;
}

inline bool Has(const pb::ModelInferRequest& request, const std::string& parameter) {
  return request.parameters().count(parameter) > 0;
}

}  // namespace parley::client::test
