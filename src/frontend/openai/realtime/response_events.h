#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/openai/realtime/channel.h"
#include "voice/events.h"

namespace parley::frontend::openai {

// Tells a realtime client of one answer, which is a response in OpenAI's terms.
class ResponseEvents {
 public:
  // Sends response.created. `metadata` is JSON, or empty.
  ResponseEvents(const Channel& channel, ResponseSettings settings, std::string metadata,
                 bool kept);

  const std::string& id() const { return id_; }

  void SendPiece(const voice::Event& piece);
  // Takes kDone, kInterrupted or an error.
  void SendEnd(const absl::StatusOr<voice::Event>& end);

 private:
  void BeginItem(const voice::Item& item, std::string_view previous_id);
  void EndItem(const voice::Item& item);
  void EndMessage(const voice::Item& message);
  void SendCall(const voice::Item& call, std::string_view previous_id);
  // `name` lacks "response.", and is that of the current dialect.
  void SendAboutPart(std::string_view name, std::string_view members) const;
  void SendPart(std::string_view name, std::string_view text) const;
  std::string Json(std::string_view status, std::string_view details, const Usage* usage) const;

  const Channel& channel_;
  const ResponseSettings settings_;
  const std::string metadata_;
  const bool kept_;
  const std::string id_ = RandomId("resp_");

  std::optional<voice::Item> message_;  // with the text that was sent
  std::string previous_id_;             // of the item under way
  std::vector<std::string> output_;     // the JSON of the items that are done
};

}  // namespace parley::frontend::openai
