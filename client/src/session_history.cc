#include "session_history.h"

#include <algorithm>
#include <utility>

namespace parley::client::internal {
namespace {

using Op = SessionRequest::Op;

size_t BytesOf(const std::vector<std::string>& strings) {
  size_t bytes = 0;
  for (const std::string& each : strings) bytes += each.size();
  return bytes;
}

// A forced answer is prefilled like a prompt, not decoded token by token.
Sampling Forcing(const std::string& text) {
  Sampling sampling;
  sampling.temperature = 0;
  sampling.thinking_token_budget = 0;
  // No choice may be empty, but an answer that begins with a stop string is.
  sampling.choice = {text.empty() ? "." : text};
  if (text.empty()) sampling.stop = sampling.choice;
  return sampling;
}

}  // namespace

void SessionHistory::Add(SessionRequest request, const Answer& answer) {
  if (request.candidate) Choose(*request.candidate);
  const Op op = request.op;
  if (overflowed_ || op == Op::kScore || op == Op::kCancel || op == Op::kStatus) return;
  Step step;
  if (op == Op::kRewind) {
    const auto checkpoint = FindCheckpoint(request.label);
    if (checkpoint == steps_.end()) return;
    Erase(checkpoint + 1, steps_.end());
    if (Step* last = LastAnswer()) last->chosen = steps_.back().chosen;
    return;
  }
  if (op == Op::kCheckpoint) {
    if (const auto old = FindCheckpoint(request.label); old != steps_.end()) Erase(old, old + 1);
    if (const Step* last = LastAnswer()) step.chosen = last->chosen;
  } else if (op != Op::kPrefill) {
    step.texts = answer.texts;
    if (step.texts.empty()) step.texts.emplace_back();
  }
  request.candidate.reset();
  request.sampling = {};
  request.targets.clear();
  step.bytes = sizeof(Step) + sizeof(request) + (request.text ? request.text->size() : 0) +
               request.label.size() + BytesOf(request.images) + BytesOf(request.audio) +
               BytesOf(step.texts);
  step.request = std::make_shared<const SessionRequest>(std::move(request));
  bytes_ += step.bytes;
  steps_.push_back(std::move(step));
  overflowed_ = bytes_ > max_bytes_;
  if (overflowed_) Erase(steps_.begin(), steps_.end());
}

bool SessionHistory::Choose(int candidate) {
  Step* last = LastAnswer();
  if (last == nullptr || static_cast<size_t>(candidate) >= last->texts.size()) return false;
  last->chosen = candidate;
  return true;
}

StatusOr<std::vector<SessionHistory::Replay>> SessionHistory::Rebuild() {
  if (overflowed_) {
    return Status(StatusCode::kUnavailable,
                  "the session's turns are more than max_kept_bytes; raise that");
  }
  std::vector<Replay> replays;
  size_t chosen = 0;
  for (Step& step : steps_) {
    if (step.request->op != Op::kCheckpoint) chosen = step.chosen;
    if (std::exchange(step.chosen, 0) != chosen) {
      return Status(StatusCode::kUnavailable,
                    "the checkpoint " + step.request->label +
                        " is on another candidate than the session; name the candidate before "
                        "or with a checkpoint");
    }
    Replay& replay = replays.emplace_back(Replay{*step.request, ""});
    if (step.texts.empty()) continue;
    replay.text = step.texts[chosen];
    replay.request.sampling = Forcing(replay.text);
    step.texts = {replay.text};
  }
  return replays;
}

SessionHistory::Step* SessionHistory::LastAnswer() {
  const auto last = std::find_if(steps_.rbegin(), steps_.rend(), [](const Step& step) {
    return step.request->op != Op::kCheckpoint;
  });
  return last == steps_.rend() || last->texts.empty() ? nullptr : &*last;
}

std::vector<SessionHistory::Step>::iterator SessionHistory::FindCheckpoint(
    const std::string& label) {
  return std::find_if(steps_.begin(), steps_.end(), [&](const Step& step) {
    return step.request->op == Op::kCheckpoint && step.request->label == label;
  });
}

void SessionHistory::Erase(std::vector<Step>::iterator first, std::vector<Step>::iterator last) {
  for (auto step = first; step != last; ++step) bytes_ -= step->bytes;
  steps_.erase(first, last);
}

}  // namespace parley::client::internal
