// A realtime socket's events in both directions, and the session that works through them.
#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "frontend/http/web_socket.h"
#include "frontend/openai/realtime/client_event.h"

namespace parley::frontend::openai {

class Channel {
 public:
  // `advance` has the session go on with the waiting events.
  Channel(WebSocket& socket, Dialect dialect, std::function<void()> advance)
      : socket_(socket), dialect_(dialect), advance_(std::move(advance)) {}

  WebSocket& socket() const { return socket_; }
  Dialect dialect() const { return dialect_; }
  void set_dialect(Dialect dialect) { dialect_ = dialect; }
  void Advance() const { advance_(); }

  // `bytes` are those of its message.
  void Queue(ClientEvent event, size_t bytes);
  // Null if none waits. Errors are about this event from now on.
  const ClientEvent* Next();
  ClientEvent Pop();
  // Joins the audio of the next events, so that a busy server gets fewer and larger requests.
  std::string PopAudio(size_t max_bytes);
  // Stops reading the socket while too many events wait.
  void LimitQueue();

  // `members` are empty, or start with a comma.
  void Send(std::string_view type, std::string_view members = {}) const;
  void SendAboutItem(std::string_view type, std::string_view id,
                     std::string_view members = {}) const;
  // conversation.item.added, or .done, in the dialect's terms.
  void SendItem(bool done, std::string_view previous_id, std::string_view item_json) const;
  void SendSession(std::string_view type, const SessionSettings& settings) const;
  void SendError(const absl::Status& status) const;
  // The speech model blames a hint by its own name.
  absl::Status BlameHint(const absl::Status& status) const;

 private:
  struct Waiting {
    ClientEvent event;
    size_t bytes = 0;
    size_t fed = 0;  // of its audio
  };

  WebSocket& socket_;
  Dialect dialect_;
  const std::function<void()> advance_;
  const std::string session_id_ = RandomId("sess_");

  std::deque<Waiting> waiting_;
  size_t waiting_bytes_ = 0;
  bool held_ = false;
  std::string event_id_;  // of the event under way
};

// It borrows the channel, and has one request to the model at a time.
class RealtimeSession {
 public:
  // A turn that its client does not commit is held in memory, and each partial result repeats it.
  static constexpr double kMaxTurnSeconds = 30 * 60;

  virtual ~RealtimeSession() = default;

  virtual const SessionSettings& settings() const = 0;
  // Until it calls Channel::Advance.
  virtual bool busy() const = 0;
  // Works on the channel's next event, which is of this type.
  virtual void Take(ClientEvent::Type type) = 0;
};

absl::Status EmptyCommit();

std::unique_ptr<RealtimeSession> MakeTranscription(Channel& channel, std::string model);
// `name` is the model's, as the client gave it.
std::unique_ptr<RealtimeSession> MakeConversation(Channel& channel, serving::ModelHandle model,
                                                  std::string name);

}  // namespace parley::frontend::openai
