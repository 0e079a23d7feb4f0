// The outputs of a speech model.
#include <algorithm>
#include <span>
#include <utility>
#include <variant>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "serving/triton/parameters.h"
#include "serving/triton/results.h"
#include "serving/triton/signatures.h"
#include "serving/triton/translators.h"

namespace parley::serving {
namespace {

using Transcripts = std::span<const Transcript>;

// One field of a CTM line, whatever the client chose.
std::string CtmName(const SequenceId& id) {
  if (const auto* number = std::get_if<uint64_t>(&id)) return absl::StrCat(*number);
  const auto* text = std::get_if<std::string>(&id);
  std::string name = text != nullptr ? *text : "0";
  std::ranges::replace_if(name, [](char c) { return c == ' ' || absl::ascii_iscntrl(c); }, '_');
  return name;
}

std::string Ctm(Transcripts transcripts, const SequenceId& id) {
  const std::string name = CtmName(id);
  std::string ctm;
  for (const Transcript& transcript : transcripts) {
    if (!transcript.final) continue;
    for (const Word& word : transcript.words) {
      const int64_t start = Ticks(word.start, 100);
      const int64_t duration = std::max<int64_t>(Ticks(word.end, 100) - start, 0);
      absl::StrAppendFormat(&ctm, "%s %d %d.%02d %d.%02d %s %.2f\n", name, transcript.segment,
                            start / 100, start % 100, duration / 100, duration % 100, word.text,
                            word.confidence);
    }
  }
  return ctm;
}

std::string Lattices(Transcripts transcripts) {
  std::string lattices;
  for (const Transcript& transcript : transcripts) lattices += transcript.lattice;
  return lattices;
}

struct SpeechWriter {
  // A partial result gives only TEXT and RESULT.
  std::vector<Tensor> operator()(Response& response) {
    if (auto* transcript = std::get_if<Transcript>(&response.event)) {
      unsent.push_back(std::move(*transcript));
    }
    std::vector<Tensor> tensors;
    if (unsent.empty() || (unary && !response.final)) return tensors;
    const bool has_final = unsent.front().final;
    for (const std::string& name : wanted) {
      const auto add = [&](std::string_view element) {
        tensors.push_back(StringOutput(name, element, batched));
      };
      if (name == "TEXT") add(JoinedText(unsent));
      if (name == "RESULT") add(ResultJson(unsent));
      if (name == "CTM" && has_final) add(Ctm(unsent, id));
      if (name == kLatticeOutput && has_final) add(Lattices(unsent));
    }
    unsent.clear();
    return tensors;
  }

  std::vector<std::string> wanted;
  SequenceId id;
  bool batched;
  bool unary;
  std::vector<Transcript> unsent;
};

}  // namespace

ModelSpec SpeechSpec(std::string name) {
  return {.name = std::move(name),
          .backend = "kaldi",
          .max_batch_size = 1,
          .inputs = {{"WAV_DATA", DataType::kFp32, {-1}, /*optional=*/true},
                     {"WAV_DATA_DIM", DataType::kInt32, {1}, /*optional=*/true},
                     {std::string(kAudioInput), DataType::kBytes, {1}, /*optional=*/true}},
          .outputs = {{"TEXT", DataType::kBytes, {1}},
                      {"CTM", DataType::kBytes, {1}},
                      {std::string(kLatticeOutput), DataType::kBytes, {1}},
                      {"RESULT", DataType::kBytes, {1}}}};
}

absl::StatusOr<OutputWriter> TranslateSpeech(const ModelSpec& model, const RecognizerInfo& info,
                                             InferRequest request, Recognition& recognition) {
  std::vector<std::string> wanted = WantedOutputs(model, request);
  const auto wants = [&](std::string_view name) { return std::ranges::count(wanted, name) > 0; };
  // The engine computes no more than the outputs need.
  if (wants("TEXT")) recognition.partial = Partial::kText;
  if (wants("RESULT")) recognition.partial = Partial::kWords;
  recognition.lattice = wants(kLatticeOutput);
  // The engine would refuse it too, but only after the request's audio has been taken.
  if (recognition.lattice && !info.why_no_lattices.empty()) {
    return Invalid(kLatticeOutput, " is refused: ", info.why_no_lattices);
  }
  PARLEY_RETURN_IF_ERROR(ReadSpeechParameters(request.parameters, request.start, recognition));
  PARLEY_RETURN_IF_ERROR(ReadAudio(request, recognition));
  return SpeechWriter{.wanted = std::move(wanted),
                      .id = std::move(request.sequence_id),
                      .batched = model.max_batch_size > 0,
                      .unary = request.unary};
}

}  // namespace parley::serving
