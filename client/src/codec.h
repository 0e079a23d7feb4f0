// Converts between the client's types and the bytes on the wire.
#pragma once

#include <string>
#include <string_view>

#include "parley/client/request.h"
#include "parley/client/result.h"
#include "transport.h"

namespace google::protobuf {
class MessageLite;
}

namespace parley::client::internal {

// The prefix of the request ids that the client generates. Results do not show them.
inline constexpr std::string_view kGeneratedIdPrefix = "parley-client-";

// Protobuf's strings must be valid UTF-8. An invalid one would end its whole stream.
Status CheckUtf8(std::string_view what, std::string_view text);

// Copies borrowed and small buffers once, and the others not at all.
StatusOr<Message> EncodeRequest(const InferRequest& request);
StatusOr<Message> EncodeStreamRequest(const InferRequest& request, const std::string& id);
StatusOr<Message> Serialize(const google::protobuf::MessageLite& message);

Status Parse(const Message& bytes, google::protobuf::MessageLite& message);
InferResult DecodeResponse(const Message& bytes, const std::string& request_id);
InferResult FailedResult(Status failure, const std::string& request_id);

struct StreamResponse {
  InferResult result;
  std::string wire_id;
};
// Fails if the message cannot be matched to a request.
StatusOr<StreamResponse> DecodeStreamResponse(const Message& bytes);

}  // namespace parley::client::internal
