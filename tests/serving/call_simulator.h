// Callers, their admission and one worker, on a fake clock.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "serving/models/speech/live_stream.h"
#include "support/fake_clock.h"

namespace parley::test {

class CallSimulator {
 public:
  static constexpr double kMaxLoad = 0.85;
  static constexpr double kChunk = 0.2;           // in seconds, as all times are
  static constexpr double kCostOfSilence = 0.25;  // over that of speech, for a streaming model

  struct Model {
    std::shared_ptr<serving::StreamCost> estimate;
    double cost = 0;    // the true one, for a second of speech
    bool span = false;  // it works on an utterance once that has closed
  };
  struct Caller {
    const Model* model = nullptr;
    double seconds = 1e9;
    double talk = 4;  // it takes turns at talking and pausing
    double pause = 0;
    bool mutes = false;  // it sends nothing in pauses
    double speed = 1;    // over real time
    bool partials = true;
  };
  enum class Fate { kUndecided, kAdmitted, kRefused };
  struct Call {
    Caller caller;
    double next_due = 0;
    double spoken_to = 0;
    double utterance = 0;  // the speech that no result has covered
    struct Sent {
      double arrived, end, utterance;  // `utterance` is 0 unless the chunk closes one
      bool speech, last;
    };
    std::deque<Sent> waiting;
    bool in_hand = false;  // the first of `waiting`
    Fate fate = Fate::kUndecided;
    std::string text;
    std::optional<serving::LiveStream> stream;
  };

  Model& AddModel(double calibrated, double cost, bool span) {
    return models_.emplace_back(std::make_shared<serving::StreamCost>(calibrated, 1, clock_), cost,
                                span);
  }

  void Arrive(const Caller& caller, int count = 1) {
    for (int i = 0; i < count; ++i) {
      Call& call = calls_.emplace_back(caller, now() + kChunk * i / count);
      call.stream.emplace(serving::LiveStream::Setup{.headroom = headroom_,
                                                     .cost = caller.model->estimate,
                                                     .works_at_endpoints = caller.model->span});
    }
  }

  // Returns the longest lag of a call at real time, answered or not.
  double Run(double seconds) {
    lag_ = 0;
    for (int step = 0; step < seconds / kStep; ++step) {
      clock_.Advance(kTick);
      for (Call& call : calls_) {
        if (call.stream) Speak(call);
      }
      Work();
    }
    return lag_;
  }

  int Count(Fate fate, const Model& model) const {
    return std::ranges::count_if(
        calls_, [&](const Call& call) { return call.fate == fate && call.caller.model == &model; });
  }
  int Open() const {
    return std::ranges::count_if(calls_, [](const Call& call) { return call.stream.has_value(); });
  }

 private:
  static constexpr std::chrono::milliseconds kTick{20};
  static constexpr double kStep = std::chrono::duration<double>(kTick).count();
  static constexpr double kLongestTask = 0.01;

  struct Task {
    Call* call = nullptr;
    double left = 0;
  };

  double now() const { return headroom_->Now(); }

  void Speak(Call& call) {
    const Caller& caller = call.caller;
    for (; call.next_due <= now() && call.spoken_to < caller.seconds;
         call.next_due += kChunk / caller.speed) {
      const auto talks = [&] {
        return std::fmod(call.spoken_to, caller.talk + caller.pause) < caller.talk;
      };
      const bool speech = talks();
      call.spoken_to += kChunk;
      const bool last = call.spoken_to >= caller.seconds;
      if (speech) call.utterance += kChunk;
      const bool closes = last || !talks() || call.utterance >= caller.talk;
      if (!speech && caller.mutes && !last) continue;
      call.waiting.push_back({call.next_due, call.spoken_to,
                              closes ? std::exchange(call.utterance, 0) : 0, speech, last});
    }
    if (call.waiting.empty()) return;
    if (caller.speed == 1) lag_ = std::max(lag_, now() - call.waiting.front().arrived);
    if (!call.in_hand) Begin(call);
  }

  void Begin(Call& call) {
    const auto timed = [&](const Call::Sent& sent) {
      return serving::LiveStream::Chunk{kChunk, now() - sent.arrived, sent.last};
    };
    const auto backlog = [&](absl::FunctionRef<bool(const serving::LiveStream::Chunk&)> visit) {
      for (size_t i = 1; i < call.waiting.size() && visit(timed(call.waiting[i]));) ++i;
    };
    const Call::Sent& sent = call.waiting.front();
    if (call.fate == Fate::kUndecided) {
      const absl::StatusOr<bool> admitted = call.stream->Admit(timed(sent), backlog, nullptr);
      if (admitted.ok() && !*admitted) return;
      call.fate = admitted.ok() ? Fate::kAdmitted : Fate::kRefused;
      if (!admitted.ok()) return call.stream.reset();
    }
    const Model& model = *call.caller.model;
    const double audio = model.span ? sent.utterance : kChunk * (sent.speech ? 1 : kCostOfSilence);
    call.in_hand = true;
    (call.stream->Take(timed(sent), backlog, nullptr) ? live_ : files_)
        .push_back({&call, audio * model.cost});
  }

  void Work() {
    for (double time = kStep; time > 0 && !(live_.empty() && files_.empty());) {
      std::deque<Task>& queue = live_.empty() ? files_ : live_;
      Task task = queue.front();
      queue.pop_front();
      const double took = std::min({task.left, time, kLongestTask});
      time -= took;
      task.left -= took;
      if (&queue == &live_) {
        task.call->stream->meter()->Add(std::chrono::nanoseconds(std::llround(took * 1e9)));
      }
      task.left > 0 ? queue.push_back(task) : End(*task.call);
    }
  }

  void End(Call& call) {
    const Call::Sent sent = call.waiting.front();
    call.waiting.pop_front();
    call.in_hand = false;
    std::vector<Transcript> results;
    if (sent.utterance > 0) {
      results.push_back({.words = {{.start = sent.end - sent.utterance, .end = sent.end}}});
      results[0].final = true;
      results[0].end = sent.end;
      call.text.clear();
    } else if (call.caller.partials) {
      if (sent.speech) call.text += "a ";
      results.emplace_back().text = call.text;
      results[0].end = sent.end;
    }
    call.stream->Done(results);
    if (sent.last) return call.stream.reset();
    if (!call.waiting.empty()) Begin(call);
  }

  FakeClock clock_;
  const std::shared_ptr<serving::Headroom> headroom_ = std::make_shared<serving::Headroom>(
      serving::Headroom::Options{.max_load = kMaxLoad, .message_seconds = 0}, clock_);
  std::list<Model> models_;
  std::list<Call> calls_;
  std::deque<Task> live_;
  std::deque<Task> files_;
  double lag_ = 0;
};

}  // namespace parley::test
