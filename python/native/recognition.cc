#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <memory>
#include <tuple>

#include "bindings.h"
#include "parley/models.h"
#include "parley/subtitles.h"
#include "parley/transcribe.h"
#include "stream.h"
#include "task.h"

namespace parley::python {
namespace {

struct RecognizerHandle {
  std::shared_ptr<Recognizer> recognizer;
};

StreamOptions TakeStreamOptions(Keywords& keywords, PcmEncoding& encoding) {
  StreamOptions options;
  keywords.Take("language", options.language, "a str, such as 'de'");
  keywords.Take("languages", options.languages, "a list of str");
  keywords.Take("translate", options.translate, "a bool");
  keywords.Take("prompt", options.prompt, "a str");
  keywords.Take("keywords", options.keywords, "a list of str");
  keywords.Take("boost", options.boost, "a dict from phrases to weights");
  keywords.Take("phrases", options.phrases, "a list of str");
  keywords.Take("beam_size", options.beam_size, "an int");
  keywords.Take("alternatives", options.alternatives, "an int");
  keywords.Take("endpoint_silence_ms", options.endpoint_silence_ms, "an int");
  if (std::string name; keywords.Take("encoding", name, "a str")) {
    encoding = Checked(ParseEncoding(name));
  }
  return options;
}

Task Load(const nb::bytes& model, nb::dict given) {
  Keywords keywords(std::move(given));
  RecognizerOptions options;
  TakeHardware(keywords, options.device, options.precision);
  if (nb::bytes source; keywords.Take("second_pass", source, "a model's name")) {
    options.second_pass = PathOf(source);
  }
  keywords.Take("lookahead_ms", options.lookahead_ms, "an int");
  keywords.Take("kaldi_options", options.kaldi_options, "a dict from str to str");
  keywords.Finish();
  return OnThread([source = PathOf(model), options](const Sender& sender, std::stop_token stop) {
    sender.Finish(LoadRecognizer(source, options, sender.Observer(std::move(stop))),
                  [](std::unique_ptr<Recognizer> loaded) {
                    return nb::cast(RecognizerHandle{Own(std::move(loaded))});
                  });
  });
}

// Each recording gives an item: its transcription, or an exception.
Task TranscribeAll(const RecognizerHandle& self, const std::vector<Recording*>& given,
                   std::optional<int> raw_rate, nb::dict named) {
  Keywords keywords(std::move(named));
  PcmFormat raw;
  TranscribeOptions options{.stream = TakeStreamOptions(keywords, raw.encoding)};
  keywords.Take("separate_channels", options.separate_channels, "a bool");
  keywords.Take("track", options.read.track, "an int");
  keywords.Finish();
  if (raw_rate) options.read.raw = PcmFormat{raw.encoding, *raw_rate};
  std::vector<Recording> recordings;
  recordings.reserve(given.size());
  for (Recording* recording : given) recordings.push_back(std::move(*recording));
  return InTurn([recognizer = self.recognizer, recordings = std::move(recordings), options](
                    const Sender& sender, const std::stop_token& stop) mutable {
    const auto going = [&] {
      return stop.stop_requested() ? absl::CancelledError() : absl::OkStatus();
    };
    const absl::Status status = TranscribeMany(
        *recognizer, std::move(recordings), options,
        [&](absl::StatusOr<Transcription> result) {
          sender.Item([result = std::move(result)] {
            return result.ok() ? TranscriptionTuple(*result) : ExceptionOf(result.status());
          });
          return going();
        },
        [&](double /*seconds*/, double fraction) {
          sender.Progress(fraction, 1);
          return going();
        });
    sender.End([status] {
      Check(status);
      return nb::none();
    });
  });
}

Task OpenStream(const RecognizerHandle& self, int sample_rate, bool partial, nb::dict given) {
  if (sample_rate <= 0) throw nb::value_error("sample_rate must be in Hz, such as 16000");
  Keywords keywords(std::move(given));
  PcmEncoding encoding = PcmEncoding::kS16;
  StreamOptions options = TakeStreamOptions(keywords, encoding);
  keywords.Finish();
  options.sample_rate = sample_rate;
  options.segments = true;
  return OnThread([=, recognizer = self.recognizer](const Sender& sender, const auto&) {
    sender.Finish(recognizer->OpenStream(options), [=](std::unique_ptr<SpeechStream> stream) {
      return StreamObject(std::move(stream), {encoding, sample_rate}, partial);
    });
  });
}

using WordTuple = std::tuple<std::string, double, double, bool>;

nb::object Subtitles(const std::vector<std::pair<int, std::vector<WordTuple>>>& segments,
                     double duration, bool vtt, nb::dict given) {
  Keywords keywords(std::move(given));
  SubtitleLayout layout;
  keywords.Take("max_line_width", layout.max_line_width, "an int");
  keywords.Take("max_lines", layout.max_lines, "an int");
  Transcription whole{.duration = duration};
  for (const auto& [channel, words] : segments) {
    Segment& segment = whole.segments.emplace_back();
    segment.channel = channel;
    for (const auto& [text, start, end, attached] : words) {
      segment.words.push_back({.text = text, .start = start, .end = end, .attached = attached});
    }
  }
  return Text(
      Checked(WriteSubtitles(whole, vtt ? SubtitleFormat::kVtt : SubtitleFormat::kSrt, layout)));
}

}  // namespace

void BindRecognition(nb::module_& module) {
  nb::class_<RecognizerHandle>(module, "Recognizer")
      .def_static("load", Load)
      .def("languages",
           [](const RecognizerHandle& self) { return self.recognizer->info().languages; })
      .def("transcribe", TranscribeAll, nb::arg(), nb::arg().none(), nb::arg())
      .def("open_stream", OpenStream);
  module.def("subtitles", Subtitles);
}

}  // namespace parley::python
