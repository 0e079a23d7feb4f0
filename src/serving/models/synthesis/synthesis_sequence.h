#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>

#include "serving/model.h"

namespace parley::serving {

// One text, which may come in several requests. Each is answered with the sound of the clauses that
// it completes, and then with a final Sound that has no samples.
class SynthesisSequence final : public Sequence,
                                public std::enable_shared_from_this<SynthesisSequence> {
 public:
  explicit SynthesisSequence(std::shared_ptr<Synthesizer> synthesizer)
      : synthesizer_(std::move(synthesizer)) {}

  void Run(Request request, Reply reply) override;
  void Cancel() override { cancelled_ = true; }

 private:
  absl::Status Begin(const Request& request);
  void ReadNext();
  void OnSound(absl::StatusOr<Sound> sound);
  void Finish(absl::Status status);

  const std::shared_ptr<Synthesizer> synthesizer_;
  std::atomic<bool> cancelled_ = false;
  SynthesisOptions options_;
  std::string unfinished_;   // the clause whose end has not come
  size_t spoken_bytes_ = 0;  // by earlier requests
  bool has_sound_ = false;

  // Of the running request.
  std::unique_ptr<SynthesisStream> stream_;
  std::shared_ptr<Carrier> carrier_;
  Reply reply_;
  bool ends_ = false;
};

}  // namespace parley::serving
