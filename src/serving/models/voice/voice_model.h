#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "serving/models/llm/llm_model.h"
#include "serving/repository.h"

namespace parley::serving {

// A speech model and a language model behind one name. A sequence is one conversation.
//
// It holds only their names. Each conversation takes the two that are served when it begins, and
// keeps them to its end, so they can be reloaded and unloaded like any other.
class VoiceModel final : public Model, public std::enable_shared_from_this<VoiceModel> {
 public:
  struct Names {
    std::string voice;
    std::string speech;
    std::string llm;
  };
  struct Parts {
    ModelHandle speech;
    std::shared_ptr<LlmModel> llm;
  };

  // The repository must serve both now, and must outlive the start of every conversation.
  static absl::StatusOr<ModelHandle> Load(const Names& names, const Repository& models);

  VoiceModel(ModelSpec spec, Names names, const Repository& models)
      : Model(std::move(spec)), names_(std::move(names)), models_(models) {}

  Capabilities capabilities() const override { return {.takes = RequestKind::kConversation}; }
  std::shared_ptr<Sequence> NewSequence() override;

  absl::StatusOr<Parts> FindParts() const;

 private:
  const Names names_;
  const Repository& models_;
};

}  // namespace parley::serving
