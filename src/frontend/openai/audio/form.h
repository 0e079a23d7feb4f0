// Receives a form whose field "file" goes to the disk.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/functional/any_invocable.h"
#include "frontend/http/router.h"
#include "serving/upload.h"

namespace parley::frontend::openai {

inline constexpr size_t kMaxFormFields = 2048;
inline constexpr size_t kMaxFormFieldBytes = 256 << 10;  // of all names and values together

struct Form {
  Fields fields;
  std::shared_ptr<serving::Upload> file;  // not empty
};

// Answers a failure by itself, and then does not call `done`.
void ReadForm(const Exchange& exchange, absl::AnyInvocable<void(Form) &&> done);

}  // namespace parley::frontend::openai
