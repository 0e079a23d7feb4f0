#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "serving/models/llm/llm_model.h"
#include "serving/repository.h"

namespace parley::serving {

// A speech model, a language model and perhaps a synthesis model behind one name. A sequence is one
// conversation.
//
// It holds only their names. Each conversation takes those that are served when it begins, and
// keeps them to its end, so they can be reloaded and unloaded like any other.
class VoiceModel final : public Model, public std::enable_shared_from_this<VoiceModel> {
 public:
  struct Names {
    std::string voice;
    std::string speech;
    std::string llm;
    std::string synthesis;  // may be empty
  };
  struct Parts {
    ModelHandle speech;
    std::shared_ptr<LlmModel> llm;
    ModelHandle synthesis;  // may be null
  };

  // The repository must serve them now, and must outlive the start of every conversation.
  static absl::StatusOr<ModelHandle> Load(const Names& names, const Repository& models,
                                          Clock& clock = Clock::System());

  VoiceModel(ModelSpec spec, Names names, const Repository& models, Clock& clock)
      : Model(std::move(spec)), names_(std::move(names)), models_(models), clock_(clock) {}

  Capabilities capabilities() const override {
    return {.takes = RequestKind::kConversation, .speaks = !names_.synthesis.empty()};
  }
  std::shared_ptr<Sequence> NewSequence() override;

  absl::StatusOr<Parts> FindParts() const;
  Clock& clock() const { return clock_; }

 private:
  const Names names_;
  const Repository& models_;
  Clock& clock_;
};

}  // namespace parley::serving
