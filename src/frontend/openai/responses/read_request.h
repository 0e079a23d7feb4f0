#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "frontend/openai/responses/store.h"
#include "serving/request.h"

namespace parley::frontend::openai {

struct ResponseRequest {
  std::string model;
  bool stream = false;
  bool store = true;
  bool truncate = false;         // old turns may be left out, so that the rest fits the context
  std::string settings;          // the members of the response that repeat the request
  std::vector<ItemPtr> items;    // the conversation, without the instructions
  std::string constraint_param;  // the field from which a grammar is made
  serving::Request request;
};

// Errors name their `param`. Stored items can make even a small body slow to read.
absl::StatusOr<ResponseRequest> ReadResponseRequest(std::string_view text, ResponseStore& store,
                                                    const std::string& owner);

}  // namespace parley::frontend::openai
