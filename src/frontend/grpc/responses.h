// Responses, from the serving layer's form to the serialized one.
#pragma once

#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/status.h>

#include "absl/status/status.h"
#include "frontend/grpc/requests.h"
#include "serving/triton/infer.h"

namespace parley::frontend {

// A ModelInferResponse. Large tensors are handed over, not copied.
grpc::ByteBuffer EncodeResponse(const Echo& echo, serving::InferResponse response);

// A ModelStreamInferResponse. An error travels as text that starts with the name of its code.
grpc::ByteBuffer EncodeStreamResponse(const Echo& echo, serving::InferResponse response);

grpc::Status ToGrpc(const absl::Status& status);

}  // namespace parley::frontend
