#include "speech/kaldi/transcript_builder.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "speech/stream/results.h"

namespace parley::speech {

double FrameClock::Seconds(double frame) const {
  // Whole milliseconds print well, and rounding the limit down keeps them inside the audio.
  return std::min(std::round((origin + frame * frame_seconds) * 1000),
                  std::floor(limit * 1000 + 1e-6)) /
         1000;
}

void TranscriptBuilder::AppendWords(std::span<const TimedWord> words, const FrameClock& clock,
                                    std::string& text, std::vector<Word>* list) const {
  for (const TimedWord& word : words) {
    const std::string_view spelling = vocabulary_.Word(word.id);
    absl::StrAppend(&text, text.empty() ? "" : " ", spelling);
    if (list == nullptr) continue;
    list->push_back({std::string(spelling), clock.Seconds(word.first_frame),
                     clock.Seconds(word.end_frame), word.confidence});
  }
}

void TranscriptBuilder::AppendAlternatives(std::span<const Hypothesis> endings,
                                           const FrameClock& clock) {
  if (endings.empty()) return;
  std::vector<Alternative> beginnings = std::exchange(result_.alternatives, {});
  if (beginnings.empty()) beginnings.emplace_back();
  std::vector<std::tuple<double, size_t, size_t>> pairs;
  for (size_t b = 0; b < beginnings.size(); ++b) {
    for (size_t e = 0; e < endings.size(); ++e) {
      pairs.emplace_back(-beginnings[b].score - endings[e].score, b, e);
    }
  }
  std::ranges::sort(pairs);
  pairs.resize(std::min(pairs.size(), alternatives_));
  for (const auto& [cost, b, e] : pairs) {
    Alternative& joined = result_.alternatives.emplace_back(beginnings[b]);
    joined.score = -cost;
    AppendWords(endings[e].words, clock, joined.text, &joined.words);
  }
}

void TranscriptBuilder::Append(FinishedUtterance piece, std::span<const TimedWord> searched,
                               const FrameClock& clock) {
  std::vector<Word>& shown = earlier_.words;
  AppendWords(searched, clock, earlier_.text, &shown);
  if (shown.size() > kMaxEarlierWords) shown.erase(shown.begin(), shown.end() - kMaxEarlierWords);
  AppendWords(piece.words, clock, result_.text, &result_.words);
  AppendAlternatives(piece.alternatives, clock);
  degraded_ = degraded_ || piece.degraded;
  lattice_bytes_ += piece.lattice.size();
  if (lattice_bytes_ > kMaxLatticeBytes) {
    lattices_.clear();
  } else if (!piece.lattice.empty()) {
    lattices_.push_back(std::move(piece.lattice));
  }
}

Transcript TranscriptBuilder::Partial(std::span<const TimedWord> open, size_t settled,
                                      bool list_words, const FrameClock& clock) const {
  Transcript partial{.text = earlier_.text};
  if (list_words) partial.words = earlier_.words;
  settled += partial.words.size();
  AppendWords(open, clock, partial.text, list_words ? &partial.words : nullptr);
  for (size_t i = settled; i < partial.words.size(); ++i) partial.words[i].settled = false;
  return partial;
}

Transcript TranscriptBuilder::Take(bool with_lattice) {
  earlier_ = {};
  Transcript result = std::exchange(result_, {});
  result.final = true;
  if (alternatives_ > 0 && result.alternatives.empty()) result.alternatives.emplace_back();
  if (std::exchange(degraded_, false)) {
    result.warnings.emplace_back("only the best path of the lattice could be used");
  }
  const std::vector<std::string> lattices = std::exchange(lattices_, {});
  const size_t lattice_bytes = std::exchange(lattice_bytes_, 0);
  if (!with_lattice) return result;
  if (lattice_bytes > kMaxLatticeBytes) {
    result.warnings.push_back(absl::StrCat("the lattice is empty because it passed the limit of ",
                                           kMaxLatticeBytes >> 20,
                                           " MiB; use segments to get one for each utterance"));
  }
  if (absl::StatusOr<std::string> joined = JoinLattices(lattices); joined.ok()) {
    result.lattice = *std::move(joined);
  } else {
    result.warnings.emplace_back(joined.status().message());
  }
  return result;
}

}  // namespace parley::speech
