// Inference requests, from their serialized form to the serving layer's.
#pragma once

#include <cstddef>
#include <string>

#include "serving/config/service.h"
#include "serving/model.h"
#include "serving/request.h"

namespace grpc {
class ByteBuffer;
}  // namespace grpc

namespace parley::frontend {

// What the responses to a request repeat from it.
struct Echo {
  std::string id;
  serving::ModelHandle model;  // null if the request named none that exists
  bool empty_final = false;    // send a response that is nothing but the final flag
};

// Decodes a ModelInferRequest, and releases the buffer. Faults go into the request's `defect`.
// `max_bytes` limits what it may read from shared memory.
serving::Request DecodeRequest(grpc::ByteBuffer& buffer, const serving::Service& service,
                               size_t max_bytes, Echo& echo);

}  // namespace parley::frontend
