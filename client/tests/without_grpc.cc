// Keeps grpc_transport.cc out of a test program. Under the thread sanitizer, it would need
// functions that prebuilt Abseil lacks.
#include <cstdlib>

#include "channel.h"

namespace parley::client::internal {

std::shared_ptr<Transport> NewGrpcTransport(const ChannelSpec&) { std::abort(); }
std::string DescribeArguments(const ChannelSpec&) { std::abort(); }

}  // namespace parley::client::internal
