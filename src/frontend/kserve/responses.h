// The bodies that answer infer and generate.
#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "frontend/http/message.h"
#include "frontend/kserve/requests.h"
#include "frontend/triton/requests.h"
#include "serving/triton/infer.h"

namespace parley::frontend::kserve {

// The limit on the tensors that go into one response's JSON, where they grow up to sixfold.
inline constexpr size_t kMaxJsonOutputBytes = size_t{64} << 20;

absl::StatusOr<HttpResponse> WriteInfer(const Echo& echo, const BinaryOutputs& binary,
                                        const serving::InferResponse& response);

// The body is one line, so it can be a server-sent event.
absl::StatusOr<HttpResponse> WriteGenerate(const Echo& echo,
                                           const serving::InferResponse& response);

}  // namespace parley::frontend::kserve
