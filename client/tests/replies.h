// Responses for the tests' servers, made with protobuf alone.
#pragma once

#include <string>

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

}  // namespace parley::client::test
