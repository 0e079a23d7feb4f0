#pragma once

#include <string>

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace parley::frontend::kserve {

// What becomes of a field that is a message and is not set.
enum class Unset { kLeftOut, kZeros };

// As Triton writes it, which differs from protobuf's own JSON: fields keep their names, defaults
// are written out, and 64-bit integers are numbers.
std::string MessageJson(const google::protobuf::Message& message, Unset unset = Unset::kLeftOut);

}  // namespace parley::frontend::kserve
