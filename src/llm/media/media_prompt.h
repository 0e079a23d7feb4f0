// Media in the input and the output of a chat template.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "llm/media/media_encoder.h"
#include "text/tokenizer.h"

namespace parley::llm {

// For text::ChatMessage::fields_json: the content as a list of parts, which is what the templates
// of such models take. Only the kind of a media part counts. `others` is as Message::fields.
std::string PartsAsFields(const Content& content, std::string_view others = {});

// Expands the placeholder that the template wrote for each measured item into the model's marker
// tokens and one placeholder for each piece.
absl::StatusOr<text::Prompt> ExpandPlaceholders(const text::Prompt& rendered,
                                                std::span<const MediaItem> media,
                                                const MediaEncoder& encoder,
                                                const text::Tokenizer& tokenizer);

}  // namespace parley::llm
