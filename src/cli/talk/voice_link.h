// One conversation with a voice model for `parley talk`, in this process or on a server.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/common/server_flags.h"
#include "cli/serve/serve_flags.h"

namespace parley::cli {

struct VoiceChunk {
  std::vector<float> samples;
  bool first = false;
  bool last = false;
  std::map<std::string, std::string> parameters;
  std::string sampling_json;  // may be empty
};

struct VoiceResponse {
  std::string result;  // JSON
  bool final = false;
  std::vector<float> sound;
};

// Destroying it ends the conversation.
class VoiceLink {
 public:
  // Called on other threads, also after the link is gone. It must not block.
  using OnResponse = std::function<void(absl::StatusOr<VoiceResponse>)>;

  virtual ~VoiceLink() = default;

  virtual absl::Status Send(VoiceChunk chunk) = 0;
};

// Loads the models as `parley serve` would, but opens no port. The flags name one voice model.
absl::StatusOr<std::unique_ptr<VoiceLink>> OpenLocalVoice(const ServeFlags& flags,
                                                          VoiceLink::OnResponse on_response);
absl::StatusOr<std::unique_ptr<VoiceLink>> OpenRemoteVoice(const ServerFlags& server,
                                                           const std::string& model, bool speaks,
                                                           VoiceLink::OnResponse on_response);

}  // namespace parley::cli
