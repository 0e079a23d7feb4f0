#include "llm/media/media_prompt.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "text/chat_template.h"

namespace parley::llm {

std::string PartsAsFields(const Content& content, std::string_view others) {
  std::string parts;
  for (const Part& part : content.parts) {
    const char* type = IsMedia(part) ? KindName(part.kind) : "text";
    // Some templates look at the type, and others for a key of that name.
    absl::StrAppend(&parts, parts.empty() ? "" : ",", R"({"type":")", type, R"(",")", type, R"(":)",
                    nlohmann::json(IsMedia(part) ? "" : part.bytes).dump(), "}");
  }
  return text::WithMembers(absl::StrCat(R"("content":[)", parts, "]"), others);
}

absl::StatusOr<text::Prompt> ExpandPlaceholders(const text::Prompt& rendered,
                                                std::span<const MediaItem> media,
                                                const MediaEncoder& encoder,
                                                const text::Tokenizer& tokenizer) {
  const auto written =
      std::ranges::count(rendered.controls, encoder.placeholder, &text::ControlRange::id);
  if (written != std::ssize(media)) {
    return Invalid("the chat template wrote ", written, " markers for ", media.size(),
                   " media; send them in the user's messages, or turn the template off");
  }
  text::Prompt prompt;
  size_t copied = 0;
  auto item = media.begin();
  for (const text::ControlRange& control : rendered.controls) {
    prompt.text.append(rendered.text, copied, control.begin - copied);
    copied = control.end;
    const size_t length = control.end - control.begin;
    text::Prompt added{rendered.text.substr(control.begin, length), {{0, length, control.id}}};
    if (control.id == encoder.placeholder) {
      PARLEY_ASSIGN_OR_RETURN(added,
                              tokenizer.ParseControls(encoder.ExpandPlaceholder((item++)->layout)));
    }
    for (const auto& [begin, end, id] : added.controls) {
      prompt.controls.push_back({prompt.text.size() + begin, prompt.text.size() + end, id});
    }
    prompt.text += added.text;
  }
  prompt.text.append(rendered.text, copied);
  return prompt;
}

}  // namespace parley::llm
