// A conversation's items, as the turns of a chat.
#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "frontend/openai/responses/store.h"
#include "frontend/openai/text/read_messages.h"
#include "serving/generation.h"

namespace parley::frontend::openai {

class ItemReader {
 public:
  ItemReader(const ResponseStore& store, const std::string& owner, Chat& chat)
      : store_(store), owner_(owner), turns_(chat.turns) {}

  // The request's `input`: a text, or a list of items.
  absl::Status AddInput(const Field& input);
  absl::Status AddStored(const ItemPtr& item);

  std::vector<ItemPtr>& items() { return items_; }
  size_t bytes() const { return bytes_; }

 private:
  absl::Status AddNew(const Field& item);
  absl::Status Keep(ItemPtr item);

  // These check an item, and add it to the turns.
  absl::Status Read(const Field& item);
  absl::Status ReadMessage(const Field& item);
  absl::Status ReadCall(const Field& item);
  absl::Status ReadOutput(const Field& item);
  absl::Status ReadReasoning(const Field& item);
  absl::Status ReadContent(const Field& content, bool with_images, Content& parts);

  // The last turn if it is the assistant's and `goes_on` in it, or else a new one.
  ChatTurn& AssistantTurn(bool (*goes_on)(const ChatTurn&));

  const ResponseStore& store_;
  const std::string& owner_;
  std::vector<ChatTurn>& turns_;
  std::vector<ItemPtr> items_;
  size_t bytes_ = 0;
  std::set<std::string_view> ids_;  // of items_
  std::set<std::string, std::less<>> call_ids_;
  FileCounts files_;
};

}  // namespace parley::frontend::openai
