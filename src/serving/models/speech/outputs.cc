#include "serving/models/speech/outputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/spacing.h"
#include "serving/json.h"

namespace parley::serving {
namespace {

using Transcripts = std::span<const Transcript>;

// In the order of SpeechOutputs::Output.
constexpr std::array<std::string_view, 4> kNames = {"TEXT", "CTM", SpeechOutputs::kLatticeName,
                                                    "RESULT"};

// Rounded down, so that no time lies beyond the audio.
int64_t Ticks(double seconds, int per_second) {
  return static_cast<int64_t>(std::max(0.0, seconds) * per_second + 1e-3);
}

std::string JoinedText(Transcripts transcripts) {
  std::string text;
  for (const Transcript& transcript : transcripts) {
    if (transcript.text.empty()) continue;
    absl::StrAppend(&text, text.empty() ? "" : SpaceBefore(transcript), transcript.text);
  }
  return text;
}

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

// RESULT goes out with every chunk, so it is written straight into a string, not through a tree.
class ResultWriter {
 public:
  static std::string Write(Transcripts transcripts) {
    ResultWriter writer;
    writer.Result(transcripts);
    return std::move(writer.json_);
  }

 private:
  void Result(Transcripts transcripts) {
    Open('{');
    Bool("final", transcripts.back().final);
    Bool("endpoint", std::ranges::any_of(transcripts, &Transcript::endpoint));
    absl::StrAppend(&Key("segment"), transcripts.front().segment);
    Decimal("start", transcripts.front().start);
    Decimal("end", transcripts.back().end);
    AppendJsonString(JoinedText(transcripts), Key("text"));
    const auto spoken =
        std::ranges::find_if_not(transcripts, &std::string::empty, &Transcript::language);
    if (spoken != transcripts.end()) AppendJsonString(spoken->language, Key("language"));
    List("words", [&] {
      for (const Transcript& transcript : transcripts) Words(transcript.words);
    });
    List("alternatives", [&] {
      if (transcripts.size() == 1) Alternatives(transcripts[0].alternatives);
    });
    List("warnings", [&] {
      for (const Transcript& transcript : transcripts) {
        for (const std::string& warning : transcript.warnings) AppendJsonString(warning, Next());
      }
    });
    if (transcripts.size() > 1) {
      List("segments", [&] {
        for (const Transcript& transcript : transcripts) Result({&transcript, 1});
      });
    }
    json_ += '}';
  }

  void Alternatives(const std::vector<Alternative>& alternatives) {
    for (const Alternative& alternative : alternatives) {
      Open('{');
      AppendJsonString(alternative.text, Key("text"));
      Key("score") +=
          std::isfinite(alternative.score) ? absl::StrFormat("%.3f", alternative.score) : "null";
      List("words", [&] { Words(alternative.words); });
      json_ += '}';
    }
  }

  void Words(const std::vector<Word>& words) {
    for (const Word& word : words) {
      Open('{');
      AppendJsonString(word.text, Key("word"));
      Decimal("start", word.start);
      Decimal("end", word.end);
      Decimal("confidence", word.confidence);
      Bool("settled", word.settled);
      if (word.attached) Bool("attached", true);
      json_ += '}';
    }
  }

  template <typename Items>
  void List(std::string_view key, Items items) {
    Key(key) += '[';
    items();
    json_ += ']';
  }

  void Bool(std::string_view key, bool value) { Key(key) += value ? "true" : "false"; }

  void Decimal(std::string_view key, double value) {
    const int64_t thousandths = Ticks(value, 1000);
    absl::StrAppend(&Key(key), thousandths / 1000, ".",
                    absl::Dec(thousandths % 1000, absl::kZeroPad3));
  }

  std::string& Key(std::string_view key) {
    absl::StrAppend(&Next(), "\"", key, "\":");
    return json_;
  }

  void Open(char bracket) { Next() += bracket; }

  // Ready for the next member or item.
  std::string& Next() {
    if (!json_.empty() && json_.back() != '{' && json_.back() != '[') json_ += ',';
    return json_;
  }

  std::string json_;
};

}  // namespace

std::vector<TensorSpec> SpeechOutputs::Specs() {
  std::vector<TensorSpec> specs;
  specs.reserve(kNames.size());
  for (const std::string_view name : kNames) {
    specs.push_back({.name = std::string(name), .type = DataType::kBytes, .dims = {1}});
  }
  return specs;
}

SpeechOutputs::SpeechOutputs(const ModelSpec& model, const Request& request)
    : batched_(model.max_batch_size > 0) {
  const auto add = [this](std::string_view name) {
    const auto output = static_cast<Output>(std::ranges::find(kNames, name) - kNames.begin());
    if (!Has(output)) outputs_.push_back(output);
  };
  for (const std::string& name : request.outputs) add(name);
  if (!request.outputs.empty()) return;
  for (const TensorSpec& spec : model.outputs) {
    if (spec.listed) add(spec.name);
  }
}

bool SpeechOutputs::Has(Output output) const { return std::ranges::count(outputs_, output) > 0; }

Partial SpeechOutputs::partial() const {
  if (Has(Output::kResult)) return Partial::kWords;
  return Has(Output::kText) ? Partial::kText : Partial::kNone;
}

bool SpeechOutputs::lattice() const { return Has(Output::kLattice); }

std::vector<Tensor> SpeechOutputs::Make(Transcripts transcripts, const SequenceId& id) const {
  std::vector<Tensor> tensors;
  if (transcripts.empty()) return tensors;
  const auto add = [&](Output output, std::string_view element) {
    tensors.push_back({.name = std::string(kNames[static_cast<size_t>(output)]),
                       .type = DataType::kBytes,
                       .shape = Shape(batched_ ? 2 : 1, 1)});
    AppendBytesElement(element, tensors.back().data);
  };
  const bool has_final = transcripts.front().final;
  for (const Output output : outputs_) {
    if (output == Output::kText) add(output, JoinedText(transcripts));
    if (output == Output::kResult) add(output, ResultWriter::Write(transcripts));
    if (output == Output::kCtm && has_final) add(output, Ctm(transcripts, id));
    if (output == Output::kLattice && has_final) add(output, Lattices(transcripts));
  }
  return tensors;
}

}  // namespace parley::serving
