#include "text/chat_template.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "text/handles.h"

namespace parley::text {
namespace {

constexpr size_t kMaxSourceBytes = size_t{1} << 20;

}  // namespace

std::string WithMembers(std::string_view members, std::string_view object) {
  std::string_view rest = object.empty() ? "{}" : absl::StripLeadingAsciiWhitespace(object);
  if (!rest.starts_with('{')) return std::string(object);
  rest = absl::StripLeadingAsciiWhitespace(rest.substr(1));
  return absl::StrCat("{", members, rest.starts_with('}') ? "" : ",", rest);
}

struct ChatTemplate::Handle {
  static absl::StatusOr<std::shared_ptr<const ChatTemplate>> Compile(const Tokenizer& tokenizer,
                                                                     const ParleySlice* source) {
    ParleyTemplate* made = nullptr;
    Output out;
    PARLEY_RETURN_IF_ERROR(out.Check(
        parley_template_compile(tokenizer.handle_->tokenizer.get(), source, &made, out.get())));
    std::shared_ptr<ChatTemplate> self(new ChatTemplate);
    self->handle_ = std::make_unique<Handle>();
    self->handle_->compiled.reset(made);
    return self;
  }

  Owned<ParleyTemplate, parley_template_free> compiled;
};

absl::StatusOr<std::shared_ptr<const ChatTemplate>> ChatTemplate::Load(
    const std::shared_ptr<const Tokenizer>& tokenizer) {
  return Handle::Compile(*tokenizer, nullptr);
}

absl::StatusOr<std::shared_ptr<const ChatTemplate>> ChatTemplate::Compile(
    const std::shared_ptr<const Tokenizer>& tokenizer, std::string_view source) {
  PARLEY_RETURN_IF_ERROR(CheckSize("the chat template", source.size(), kMaxSourceBytes));
  const ParleySlice slice = SliceOf(source);
  return Handle::Compile(*tokenizer, &slice);
}

ChatTemplate::~ChatTemplate() = default;

std::string_view ChatTemplate::source() const {
  const ParleySlice source = parley_template_source(handle_->compiled.get());
  return {static_cast<const char*>(source.data), source.size};
}

absl::StatusOr<Prompt> ChatTemplate::Render(std::span<const ChatMessage> messages,
                                            const RenderOptions& options) const {
  std::vector<ParleyMessage> views;
  views.reserve(messages.size());
  size_t bytes = options.variables_json.size();
  for (const ChatMessage& message : messages) {
    views.push_back(
        {SliceOf(message.role), SliceOf(message.content), SliceOf(message.fields_json)});
    bytes += message.role.size() + message.content.size() + message.fields_json.size();
  }
  PARLEY_RETURN_IF_ERROR(CheckSize("the conversation", bytes, kMaxTextBytes));
  Output controls;
  Output out;
  PARLEY_RETURN_IF_ERROR(out.Check(parley_template_render(
      handle_->compiled.get(), {views.data(), views.size()}, options.add_generation_prompt,
      SliceOf(options.variables_json), kMaxTextBytes, controls.get(), out.get())));
  return Prompt{std::string(out.text()), controls.controls()};
}

}  // namespace parley::text
