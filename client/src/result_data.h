#pragma once

#include <forward_list>
#include <memory>
#include <vector>

#include "parley/client/result.h"

namespace parley::client::internal {

// What the copies of an InferResult share. decode.cc derives from it, to add the message.
struct ResultData {
  Status status;
  bool final = true;
  std::vector<Output> outputs;
  // The outputs that could not stay where they were in the message.
  std::forward_list<Buffer> converted;
};

}  // namespace parley::client::internal
