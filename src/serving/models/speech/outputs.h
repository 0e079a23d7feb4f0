// Transcripts as the output tensors of a speech model.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "parley/recognizer.h"
#include "serving/model.h"
#include "serving/request.h"

namespace parley::serving {

// The outputs that one request asked for.
class SpeechOutputs {
 public:
  static constexpr std::string_view kLatticeName = "RAW_LATTICE";

  static std::vector<TensorSpec> Specs();

  SpeechOutputs() = default;
  SpeechOutputs(const ModelSpec& model, const Request& request);

  // The least that the engine must compute for them.
  Partial partial() const;
  bool lattice() const;

  // Several transcripts are joined. None give no tensors, and a partial one only TEXT and RESULT.
  std::vector<Tensor> Make(std::span<const Transcript> transcripts, const SequenceId& id) const;

 private:
  enum class Output { kText, kCtm, kLattice, kResult };

  bool Has(Output output) const;

  absl::InlinedVector<Output, 4> outputs_;
  bool batched_ = true;
};

}  // namespace parley::serving
