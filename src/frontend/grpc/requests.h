// Inference requests, from their serialized form to the serving layer's.
#pragma once

#include <cstddef>

#include "frontend/triton/requests.h"
#include "serving/config/service.h"
#include "serving/triton/infer.h"

namespace grpc {
class ByteBuffer;
}  // namespace grpc

namespace parley::frontend {

// Decodes a ModelInferRequest, and releases the buffer. Faults go into the request's `defect`.
// `max_bytes` limits what it may read from shared memory.
serving::InferRequest DecodeRequest(grpc::ByteBuffer& buffer, const serving::Service& service,
                                    const std::string& owner, IdentifyClient identify,
                                    size_t max_bytes, Echo& echo);

}  // namespace parley::frontend
