#include "frontend/triton/texts.h"

#include "absl/strings/escaping.h"
#include "base/quote.h"
#include "base/utf8.h"

namespace parley::frontend {

std::string AsUtf8(std::string_view text) {
  return IsUtf8(text) ? std::string(text) : absl::CHexEscape(text);
}

std::string ErrorText(std::string_view message) {
  constexpr size_t kMaxErrorBytes = 2000;
  return message.empty() ? "failed" : AsUtf8(Shorten(message, kMaxErrorBytes));
}

}  // namespace parley::frontend
