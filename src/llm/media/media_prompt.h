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
// of such models take. Only the kind of a medium counts. `others` is as Message::fields.
std::string PartsAsFields(const Content& content, std::string_view others = {});

// The template has written a placeholder for each of the measured media. In the result, each has
// the model's markers and a placeholder for each of its pieces.
absl::StatusOr<text::Prompt> SpellMedia(const text::Prompt& rendered, std::span<const Medium> media,
                                        const MediaEncoder& encoder,
                                        const text::Tokenizer& tokenizer);

}  // namespace parley::llm
