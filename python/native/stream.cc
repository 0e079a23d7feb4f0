#include "stream.h"

#include <cstdint>
#include <deque>
#include <mutex>
#include <utility>

#include "audio.h"
#include "task.h"

namespace parley::python {
namespace {

nb::object SegmentTuple(const Transcript& segment, int channel) {
  const auto word = [](const Word& w) {
    return nb::make_tuple(Text(w.text), w.start, w.end, w.confidence, w.attached);
  };
  const bool timed = !segment.words.empty();
  return nb::make_tuple(Text(segment.text), timed ? segment.words.front().start : segment.start,
                        timed ? segment.words.back().end : segment.end, ListOf(segment.words, word),
                        segment.final, channel, Text(segment.language),
                        ListOf(segment.alternatives, [](const Alternative& other) {
                          return nb::make_tuple(Text(other.text), other.score);
                        }));
}

// A stream's results. The callbacks keep them here, so a wait that is given up loses none.
class Heard : public std::enable_shared_from_this<Heard> {
 public:
  // The callback for one more chunk.
  SpeechStream::Callback Expect(double seconds) {
    const std::scoped_lock lock(mutex_);
    ++sent_;
    return [self = shared_from_this(), seconds, busy = Busy()](SpeechStream::Results results) {
      self->Receive(std::move(results), seconds);
    };
  }

  // Gives what Take does, once the chunks that have been sent are done.
  Task Drain() {
    Task task;
    const std::scoped_lock lock(mutex_);
    waiting_.emplace_back(sent_, task.sender());
    Release();
    return task;
  }

  // The segments and the warnings that have come since the last call.
  nb::object Take() {
    std::unique_lock lock(mutex_);
    Check(std::exchange(failure_, absl::OkStatus()));
    const std::vector<Transcript> unread = std::exchange(unread_, {});
    const std::vector warnings(whole_.warnings.begin() + warned_, whole_.warnings.end());
    warned_ += std::ssize(warnings);
    lock.unlock();
    const auto segment = [](const Transcript& each) { return SegmentTuple(each, 0); };
    return nb::make_tuple(ListOf(unread, segment), ListOf(warnings, Text));
  }

  Transcription Whole() {
    const std::scoped_lock lock(mutex_);
    return whole_;
  }

 private:
  void Receive(SpeechStream::Results results, double seconds) {
    const std::scoped_lock lock(mutex_);
    if (results.ok()) {
      whole_.duration += seconds;
      for (Transcript& result : *results) Keep(std::move(result));
    } else if (!absl::IsCancelled(results.status())) {
      failure_.Update(results.status());
    }
    ++done_;
    Release();
  }

  void Keep(Transcript result) {
    for (const std::string& warning : result.warnings) whole_.warnings.push_back(warning);
    if (!unread_.empty() && !unread_.back().final) unread_.pop_back();
    if (result.text.empty()) return;
    if (result.final) whole_.Add({result});
    unread_.push_back(std::move(result));
  }

  void Release() {
    for (; !waiting_.empty() && waiting_.front().first <= done_; waiting_.pop_front()) {
      waiting_.front().second.End([self = shared_from_this()] { return self->Take(); });
    }
  }

  std::mutex mutex_;  // guards the rest
  int64_t sent_ = 0;
  int64_t done_ = 0;
  std::deque<std::pair<int64_t, Sender>> waiting_;  // each until so many chunks are done
  Transcription whole_;
  std::vector<Transcript> unread_;
  ptrdiff_t warned_ = 0;
  absl::Status failure_;
};

struct StreamHandle {
  std::shared_ptr<SpeechStream> stream;
  std::shared_ptr<PcmDecoder> decoder;  // guarded by the GIL
  int sample_rate;
  Partial partial;
  std::shared_ptr<Heard> heard = std::make_shared<Heard>();
};

void Send(const StreamHandle& self, nb::handle audio, bool finalize, bool last) {
  EnterLibrary();
  AudioChunk chunk{.last = last, .finalize = finalize, .partial = self.partial};
  chunk.samples = nb::isinstance<nb::bytes>(audio)
                      ? Checked(self.decoder->Decode(View(nb::borrow<nb::bytes>(audio)), last))
                      : SamplesOf(audio);
  const double seconds = static_cast<double>(chunk.samples.size()) / self.sample_rate;
  self.stream->PushAsync(std::move(chunk), self.heard->Expect(seconds));
}

}  // namespace

nb::object TranscriptionTuple(const Transcription& whole) {
  const auto segment = [](const Segment& each) { return SegmentTuple(each, each.channel); };
  return nb::make_tuple(Text(whole.text), ListOf(whole.segments, segment), whole.duration,
                        Text(whole.language), ListOf(whole.warnings, Text));
}

nb::object StreamObject(std::unique_ptr<SpeechStream> stream, PcmFormat format, bool partial) {
  return nb::cast(StreamHandle{Own(std::move(stream)), PcmDecoder::Create(format),
                               format.sample_rate, partial ? Partial::kText : Partial::kNone});
}

void BindStreams(nb::module_& module) {
  nb::class_<StreamHandle>(module, "Stream")
      .def("send", Send, nb::arg().none(), nb::arg(), nb::arg())
      .def("take", [](const StreamHandle& self) { return self.heard->Take(); })
      .def("drain", [](const StreamHandle& self) { return self.heard->Drain(); })
      .def("cancel",
           [](const StreamHandle& self) {
             if (!IsForkedChild()) self.stream->Cancel();
           })
      .def("transcript", [](const StreamHandle& self) {
        EnterLibrary();
        return TranscriptionTuple(self.heard->Whole());
      });
}

}  // namespace parley::python
