#include "kept_recording.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace parley::client::internal {
namespace {

Status Malformed(const std::string& output) {
  return {StatusCode::kDataLoss, "the times in the server's " + output + " cannot be read"};
}

}  // namespace

KeptRecording::KeptRecording(uint64_t sequence_id, Parameters start, int sample_rate,
                             size_t max_bytes)
    : first_sequence_id_(sequence_id),
      start_(std::move(start)),
      sample_rate_(sample_rate),
      max_samples_(max_bytes / sizeof(float)) {
  start_.erase("finalize");
}

void KeptRecording::Prepare(SpeechPart& part) const {
  if (part.audio.owner() == nullptr) part.audio = Buffer::Own(std::string(part.audio.view()));
  const bool may_close = start_.count("segments") > 0 || part.parameters.count("finalize") > 0;
  std::vector<std::string>& outputs = part.outputs;
  part.hides_json =
      may_close && !outputs.empty() && std::count(outputs.begin(), outputs.end(), "RESULT") == 0;
  if (part.hides_json) outputs.emplace_back("RESULT");
}

Status KeptRecording::Note(const SpeechPart& part, bool answered, SpeechResult& result) {
  bool closes_utterance = false;
  if (result.json) {
    const std::optional<Settled> settled = MoveResult(*result.json, origin_);
    if (!settled) return Malformed("RESULT");
    closes_utterance = settled->final;
    settled_ = {std::max(settled_.milliseconds, settled->place.milliseconds),
                settled->place.segment};
  }
  if (result.ctm && resumed_ && !MoveCtm(*result.ctm, origin_, first_sequence_id_)) {
    return Malformed("CTM");
  }
  if (part.hides_json) result.json.reset();
  if (part.repeated && !closes_utterance) {
    for (auto* output : {&result.text, &result.json, &result.ctm, &result.lattice}) output->reset();
  }

  if (answered) {
    std::vector<float> samples(part.audio.size() / sizeof(float));
    if (!samples.empty()) std::memcpy(samples.data(), part.audio.data(), part.audio.size());
    kept_.insert(kept_.end(), samples.begin(), samples.end());
    taken_ += static_cast<int64_t>(samples.size());
    repeat_.recording = part.recording;
    repeat_.chunk = part.chunk;
    repeat_.outputs = part.outputs;
    repeat_.hides_json = part.hides_json;
  }
  const size_t most = std::min<size_t>(std::max<int64_t>(UnsettledSamples(), 0), max_samples_);
  if (kept_.size() > most) kept_.erase(kept_.begin(), kept_.end() - static_cast<ptrdiff_t>(most));
  return {};
}

StatusOr<std::vector<SpeechPart>> KeptRecording::Resume(std::vector<SpeechPart> unanswered,
                                                        size_t step) {
  const int64_t unsettled = UnsettledSamples();
  if (unsettled > static_cast<int64_t>(kept_.size())) {
    return Status(StatusCode::kUnavailable,
                  "the audio since the last final result is more than max_kept_bytes; raise that, "
                  "or set the parameter segments");
  }
  const Buffer audio = Buffer::Own(std::vector<float>(kept_.begin(), kept_.end()));
  kept_.clear();
  taken_ -= unsettled;
  origin_ = settled_;
  resumed_ = true;

  std::vector<SpeechPart> parts;
  repeat_.repeated = true;
  if (!unanswered.empty()) repeat_.chunk = unanswered.front().chunk;
  for (size_t offset = 0; offset < audio.size(); offset += step) {
    parts.emplace_back(repeat_).audio = audio.Slice(offset, step);
  }
  size_t covered = std::max<int64_t>(-unsettled, 0) * sizeof(float);
  for (SpeechPart& part : unanswered) {
    const size_t dropped = std::min(covered, part.audio.size());
    covered -= dropped;
    part.audio = part.audio.Slice(dropped, part.audio.size());
    parts.push_back(std::move(part));
  }
  if (parts.empty()) parts.push_back(repeat_);  // to start the sequence
  return parts;
}

int64_t KeptRecording::UnsettledSamples() const {
  const int64_t milliseconds = settled_.milliseconds;
  return taken_ - milliseconds / 1000 * sample_rate_ - milliseconds % 1000 * sample_rate_ / 1000;
}

}  // namespace parley::client::internal
