// The items of a realtime conversation, as JSON.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "frontend/openai/realtime/session_settings.h"
#include "voice/events.h"

namespace parley::frontend::openai {

class Field;

absl::StatusOr<voice::Item> ReadItem(const Field& item);

// An item in progress has no content yet.
std::string ItemJson(const voice::Item& item, Dialect dialect, bool in_progress = false);

// A user's spoken turn. Its transcript is a JSON string, or null.
std::string TurnJson(std::string_view id, std::string_view transcript_json);

}  // namespace parley::frontend::openai
