#include "llm/conversation.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "json/text.h"
#include "llm/media/media_prompt.h"
#include "llm/media/media_service.h"
#include "llm/roles.h"

namespace parley::llm {
namespace {

absl::Status TooLong(const SessionConfig& config, std::string_view what, std::string_view count) {
  return absl::OutOfRangeError(
      absl::StrCat(what, " needs ", count, " tokens, but the context holds ", config.context_length,
                   "; send less, rewind, or start a new session"));
}

// Refuses text that cannot possibly fit, which could keep a worker tokenizing for seconds.
absl::Status CheckTextSize(const SessionConfig& config, std::string_view text) {
  const size_t fewest = text.size() / config.model->longest_token_bytes;
  if (std::cmp_less_equal(fewest, config.context_length)) return absl::OkStatus();
  return TooLong(config, "the text", absl::StrCat("at least ", fewest));
}

absl::StatusOr<std::vector<TokenId>> EncodeText(const SessionConfig& config,
                                                const std::string& text, bool at_start) {
  PARLEY_RETURN_IF_ERROR(CheckTextSize(config, text));
  const text::Tokenizer& tokenizer = *config.model->tokenizer;
  if (!config.parse_special_tokens) return tokenizer.Encode(text, at_start);
  PARLEY_ASSIGN_OR_RETURN(const text::Prompt prompt, tokenizer.ParseControls(text));
  if (prompt.controls.empty()) return tokenizer.Encode(text, at_start);
  PARLEY_ASSIGN_OR_RETURN(text::Encoding encoding, tokenizer.Encode(prompt));
  const std::span<const TokenId> start = tokenizer.start_ids();
  if (at_start && std::ranges::mismatch(start, encoding.ids).in1 != start.end()) {
    encoding.ids.insert(encoding.ids.begin(), start.begin(), start.end());
  }
  return std::move(encoding.ids);
}

size_t BytesOf(const MediaItem& item) {
  const Part& part = *item.part;
  return part.bytes.size() + (part.tensor ? part.tensor->values.size() * sizeof(float) : 0);
}

absl::Status CheckKind(const EngineInfo& info, Part::Kind kind) {
  if (kind == Part::Kind::kImage ? info.takes_images : info.takes_audio) return absl::OkStatus();
  return Invalid("this model ",
                 info.takes_images  ? "takes only text and images"
                 : info.takes_audio ? "takes only text and audio"
                                    : "is text-only",
                 "; leave out the ", KindName(kind));
}

absl::StatusOr<text::Prompt> RenderChat(const SessionConfig& config, std::span<const Message> chat,
                                        bool add_generation_prompt) {
  const Model& model = *config.model;
  std::vector<text::ChatMessage> messages;
  messages.reserve(chat.size());
  for (const auto& [role, content, fields] : chat) {
    messages.push_back(model.media ? text::ChatMessage{role, "", PartsAsFields(content, fields)}
                                   : text::ChatMessage{role, content.parts[0].bytes, fields});
  }
  return (*model.chat_template)
      ->Render(messages, {add_generation_prompt, config.template_variables});
}

// As in transformers, a tag finds the end of the last message, and its space shows whether the
// template trims.
absl::StatusOr<text::Prompt> RenderUnfinished(const SessionConfig& config,
                                              std::vector<Message> messages) {
  constexpr std::string_view kTag = "CONTINUE_FINAL_MESSAGE_TAG ";
  AppendPart(Part::Text(std::string(kTag)), messages.back().content);
  PARLEY_ASSIGN_OR_RETURN(text::Prompt prompt, RenderChat(config, messages, false));
  const size_t end = prompt.text.rfind(absl::StripTrailingAsciiWhitespace(kTag));
  if (end == std::string::npos) {
    return Invalid("the chat template drops the last message; leave out continue_final_message");
  }
  const bool trims = !std::string_view(prompt.text).substr(end).starts_with(kTag);
  prompt.text.resize(end);
  // The line break that ends the header of an empty message stays.
  if (trims && messages.back().content.parts.back().bytes != kTag) {
    absl::StripTrailingAsciiWhitespace(&prompt.text);
  }
  std::erase_if(prompt.controls, [&](const text::ControlRange& control) {
    return control.end > prompt.text.size();
  });
  return prompt;
}

}  // namespace

absl::Status TakeMedia(const SessionConfig& config, Content& content, size_t first,
                       std::vector<MediaItem>& media) {
  size_t bytes = 0;
  for (const MediaItem& item : media) bytes += BytesOf(item);
  for (Part& part : content.parts) {
    if (!IsMedia(part)) continue;
    const Part::Kind kind = part.kind;
    PARLEY_RETURN_IF_ERROR(CheckKind(config.model->info, kind));
    const size_t number = media.size() - first + 1;
    if (number > Session::kMaxMedia) {
      return Invalid("there are more than ", Session::kMaxMedia,
                     " images or clips; send fewer at a time");
    }
    media.push_back({.part = std::make_shared<const Part>(std::exchange(part, {.kind = kind})),
                     .name = absl::StrCat(KindName(kind), " ", number)});
    bytes += BytesOf(media.back());
    if (bytes > Session::kMaxMediaBytes) {
      return Invalid("the session's media would have more than ", Session::kMaxMediaBytes,
                     " bytes; send smaller files, rewind, or start a new session");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckContent(const SessionConfig& config, const Content& content, size_t& total) {
  for (const Part& part : content.parts) {
    total += part.bytes.size() + part.tokens.size() * sizeof(TokenId);
    if (total > Session::kMaxContentBytes) {
      return Invalid("the content has more than ", Session::kMaxContentBytes, " bytes; send less");
    }
    if (!IsUtf8(part.bytes)) return absl::InvalidArgumentError("the text is not valid UTF-8");
    PARLEY_RETURN_IF_ERROR(config.model->CheckTokens(part.tokens, "the content"));
  }
  return absl::OkStatus();
}

bool IsEmpty(const Content& content) {
  return std::ranges::all_of(content.parts, [](const Part& part) {
    return (part.kind == Part::Kind::kText && part.bytes.empty()) ||
           (part.kind == Part::Kind::kTokens && part.tokens.empty());
  });
}

absl::StatusOr<std::vector<TokenId>> EncodeContent(const SessionConfig& config,
                                                   const Content& content, bool at_start) {
  std::vector<TokenId> tokens;
  for (auto part = content.parts.begin(); part != content.parts.end();) {
    if (part->kind == Part::Kind::kTokens) {
      tokens.insert(tokens.end(), part->tokens.begin(), part->tokens.end());
      ++part;
      continue;
    }
    std::string text;
    for (; part != content.parts.end() && part->kind != Part::Kind::kTokens; ++part) {
      text += part->bytes;
    }
    if (text.empty()) continue;
    PARLEY_ASSIGN_OR_RETURN(const auto ids, EncodeText(config, text, at_start && tokens.empty()));
    tokens.insert(tokens.end(), ids.begin(), ids.end());
    PARLEY_RETURN_IF_ERROR(CheckRoom(config, tokens.size(), "the text"));
  }
  PARLEY_RETURN_IF_ERROR(config.model->CheckTokens(tokens, "the tokenized text"));
  return tokens;
}

absl::Status CheckRoom(const SessionConfig& config, size_t tokens, std::string_view what) {
  if (std::cmp_less_equal(tokens, config.context_length)) return absl::OkStatus();
  return TooLong(config, what, absl::StrCat(tokens));
}

absl::StatusOr<Conversation> Conversation::From(const SessionConfig& config,
                                                std::vector<Message> messages, bool turn_open,
                                                bool continues) {
  Conversation conversation;
  if (continues && messages.empty()) {
    return Blame("continue_final_message",
                 Invalid("continue_final_message needs a message to continue"));
  }
  if (messages.empty()) return conversation;
  if (!config.chat) {
    return absl::InvalidArgumentError(
        "messages, such as a system prompt, need the chat template; without it, prefill text");
  }
  PARLEY_RETURN_IF_ERROR(CheckRoom(config, messages.size(), "with one token a message, the chat"));
  size_t total = 0;
  for (auto& [role, content, fields] : messages) {
    if (role != "system" && role != "user" && role != "assistant" && role != "tool") {
      return Invalid("a message has the role \"", absl::CHexEscape(role.substr(0, 40)),
                     "\"; use system, user, assistant or tool");
    }
    PARLEY_RETURN_IF_ERROR(TakeMedia(config, content, 0, conversation.media_));
    PARLEY_RETURN_IF_ERROR(CheckContent(config, content, total));
    PARLEY_RETURN_IF_ERROR(CheckContent(config, fields, total));
    conversation.messages_.push_back({.role = role, .fields = std::move(fields)});
    PARLEY_RETURN_IF_ERROR(conversation.AddToMessage(content));
  }
  for (MediaItem& item : conversation.media_) item.name += " of the messages";
  conversation.continues_ = continues;
  conversation.turn_open_ =
      turn_open || continues || messages.back().role == "user" || messages.back().role == "tool";
  return conversation;
}

absl::StatusOr<Conversation> Conversation::WithContent(const SessionConfig& config,
                                                       const Content& content,
                                                       std::vector<MediaItem> media) const {
  size_t total = 0;
  for (const Message& message : messages_) {
    for (const Part& part : message.content.parts) total += part.bytes.size();
  }
  PARLEY_RETURN_IF_ERROR(CheckContent(config, content, total));
  Conversation next = *this;
  next.turn_open_ = true;
  next.media_ = std::move(media);
  if (config.chat) {
    if (!IsEmpty(content)) {
      next.continues_ = false;
      if (!turn_open_ || messages_.back().role != "user")
        next.messages_.push_back({.role = "user"});
      PARLEY_RETURN_IF_ERROR(next.AddToMessage(content));
    }
    if (!IsEmpty(content) || tokens_.empty()) PARLEY_RETURN_IF_ERROR(next.Render(config));
  } else {
    PARLEY_RETURN_IF_ERROR(next.AddPlain(config, content, media_.size()));
  }
  if (next.tokens_.empty()) return absl::InvalidArgumentError("the input has no tokens; send text");
  PARLEY_RETURN_IF_ERROR(
      CheckRoom(config, next.tokens_.size() + 1, "with one token of answer, this turn"));
  return next;
}

std::vector<Message> Conversation::Messages() const {
  std::vector<Message> messages = messages_;
  auto item = media_.begin();
  for (Message& message : messages) {
    for (Part& part : message.content.parts) {
      if (IsMedia(part)) part = *(item++)->part;
    }
  }
  return messages;
}

absl::Status Conversation::AddToMessage(const Content& content) {
  Content& whole = messages_.back().content;
  for (const Part& part : content.parts) {
    if (part.kind == Part::Kind::kTokens) {
      return absl::InvalidArgumentError(
          "a chat takes text, not token ids; open a session without the chat template for those");
    }
    AppendPart(part, whole);
  }
  if (whole.parts.empty()) whole.parts.emplace_back();
  return absl::OkStatus();
}

absl::Status Conversation::AddPlain(const SessionConfig& config, const Content& content,
                                    size_t first_item) {
  const Model& model = *config.model;
  const text::Tokenizer& tokenizer = *model.tokenizer;
  auto item = media_.begin() + static_cast<ptrdiff_t>(first_item);
  for (auto part = content.parts.begin();; ++part) {
    const auto end = std::find_if(part, content.parts.end(), IsMedia);
    PARLEY_ASSIGN_OR_RETURN(const auto tokens,
                            EncodeContent(config, std::vector(part, end), tokens_.empty()));
    tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
    part = end;
    if (part == content.parts.end()) return absl::OkStatus();
    if (tokens_.empty()) tokens_.assign(tokenizer.start_ids().begin(), tokenizer.start_ids().end());
    const std::string spelling = model.media->encoder().ExpandWithoutTemplate((item++)->layout);
    PARLEY_ASSIGN_OR_RETURN(const text::Prompt prompt, tokenizer.ParseControls(spelling));
    PARLEY_ASSIGN_OR_RETURN(const text::Encoding spelled, tokenizer.Encode(prompt));
    for (const TokenId token : spelled.ids) AddToken(model, token);
  }
}

void Conversation::AddToken(const Model& model, TokenId token) {
  size_t count = 1;
  if (model.media && token == model.media->encoder().placeholder) {
    size_t piece = piece_positions_.size();
    auto item = media_.begin();
    while (piece >= item->layout.pieces.size()) piece -= (item++)->layout.pieces.size();
    count = item->layout.pieces[piece];
    piece_positions_.push_back(static_cast<int>(tokens_.size()));
  }
  tokens_.insert(tokens_.end(), count, token);
}

absl::StatusOr<text::Prompt> Conversation::ApplyTemplate(const SessionConfig& config) const {
  const Model& model = *config.model;
  std::vector<Message> messages =
      FitRoles(messages_, [&](std::span<const Message> chat) -> absl::StatusOr<std::string> {
        PARLEY_ASSIGN_OR_RETURN(text::Prompt probe, RenderChat(config, chat, true));
        return std::move(probe.text);
      });
  PARLEY_ASSIGN_OR_RETURN(text::Prompt prompt, continues_
                                                   ? RenderUnfinished(config, std::move(messages))
                                                   : RenderChat(config, messages, true));
  if (!model.media) return prompt;
  return ExpandPlaceholders(prompt, media_, model.media->encoder(), *model.tokenizer);
}

absl::Status Conversation::Render(const SessionConfig& config) {
  const Model& model = *config.model;
  PARLEY_ASSIGN_OR_RETURN(text::Prompt prompt, ApplyTemplate(config));
  PARLEY_RETURN_IF_ERROR(CheckTextSize(config, prompt.text));
  const size_t same = text::CommonPrefix(prompt_, prompt);
  boundaries_.erase(std::ranges::upper_bound(boundaries_, same, {}, &TokenBoundary::bytes),
                    boundaries_.end());
  const TokenBoundary kept = boundaries_.empty() ? TokenBoundary() : boundaries_.back();
  PARLEY_ASSIGN_OR_RETURN(const text::Encoding rest, model.tokenizer->Encode(prompt, kept.bytes));
  PARLEY_RETURN_IF_ERROR(model.CheckTokens(rest.ids, "the rendered chat"));
  tokens_.resize(kept.tokens);
  std::erase_if(piece_positions_, [&](int position) { return position >= std::ssize(tokens_); });
  for (size_t i = 0; i < rest.ids.size(); ++i) {
    AddToken(model, rest.ids[i]);
    if (model.tokenizer->IsControl(rest.ids[i]))
      boundaries_.push_back({tokens_.size(), rest.ends[i]});
  }
  prompt_ = std::move(prompt);
  start_ = FindStart(model.reasoning);
  return absl::OkStatus();
}

AnswerStart Conversation::FindStart(const ReasoningSyntax& syntax) const {
  const std::string_view begun =
      continues_ ? absl::StripAsciiWhitespace(messages_.back().content.parts.back().bytes) : "";
  if (!begun.empty()) {
    return begun.starts_with(syntax.opener) && !absl::StrContains(begun, syntax.closer)
               ? AnswerStart::kInReasoning
               : AnswerStart::kInText;
  }
  const std::string_view end = absl::StripTrailingAsciiWhitespace(prompt_.text);
  if (!syntax.expected) return AnswerStart::kFresh;
  if (end.ends_with(syntax.opener)) return AnswerStart::kInReasoning;
  return end.ends_with(syntax.closer) ? AnswerStart::kAfterReasoning : AnswerStart::kFresh;
}

absl::StatusOr<Conversation> Conversation::WithAnswer(const SessionConfig& config,
                                                      const AnswerRecord& answer) const {
  Conversation next = *this;
  next.turn_open_ = next.continues_ = false;
  next.tokens_.insert(next.tokens_.end(), answer.tokens.begin(), answer.tokens.end());
  // A stop string can begin inside a token.
  const size_t spelled = answer.boundaries.empty() ? 0 : answer.boundaries.back().bytes;
  if (spelled < answer.text.size()) {
    PARLEY_ASSIGN_OR_RETURN(const auto rest, config.model->tokenizer->Encode(
                                                 answer.text.substr(spelled), /*at_start=*/false));
    next.tokens_.insert(next.tokens_.end(), rest.begin(), rest.end());
  }
  if (config.chat) {
    // After "Assistant:" the model writes a space that the template puts there too.
    const bool spaced = prompt_.text.ends_with(':') && answer.content.starts_with(' ');
    if (continues_) {
      AppendPart(Part::Text(answer.text), next.messages_.back().content);
    } else {
      next.messages_.push_back({.role = "assistant",
                                .content = answer.content.substr(spaced ? 1 : 0),
                                .fields = answer.reasoning.empty()
                                              ? ""
                                              : absl::StrCat(R"({"reasoning_content":)",
                                                             JsonString(answer.reasoning), "}")});
    }
    next.prompt_.text += answer.text;
    for (const TokenBoundary& boundary : answer.boundaries) {
      next.boundaries_.push_back(
          {tokens_.size() + boundary.tokens, prompt_.text.size() + boundary.bytes});
    }
  }
  return next;
}

}  // namespace parley::llm
