#include <memory>
#include <string>
#include <utility>

#include "audio.h"
#include "bindings.h"
#include "parley/models.h"
#include "task.h"

namespace parley::python {
namespace {

struct SynthesizerHandle {
  std::shared_ptr<Synthesizer> synthesizer;
};

struct SpeechHandle {
  std::shared_ptr<SynthesisStream> stream;
  int sample_rate;
};

Task Load(const nb::bytes& voice) {
  return OnThread([source = PathOf(voice)](const Sender& sender, std::stop_token stop) {
    sender.Finish(LoadSynthesizer(source, sender.Observer(std::move(stop))),
                  [](std::unique_ptr<Synthesizer> loaded) {
                    return nb::cast(SynthesizerHandle{Own(std::move(loaded))});
                  });
  });
}

SpeechHandle Speak(const SynthesizerHandle& self, const std::string& text, nb::dict given) {
  EnterLibrary();
  Keywords keywords(std::move(given));
  SynthesisOptions options;
  keywords.Take("speaker", options.speaker, "a str");
  keywords.Take("speed", options.speed, "a float");
  keywords.Take("sample_rate", options.sample_rate, "an int");
  keywords.Finish();
  if (options.sample_rate == 0) options.sample_rate = self.synthesizer->info().sample_rate;
  auto stream = Own(Checked(self.synthesizer->OpenStream(options)));
  Check(stream->Push(text, /*last=*/true));
  return {std::move(stream), options.sample_rate};
}

// Gives the next samples, and whether they are the last.
Task Read(const SpeechHandle& self) {
  Task task;
  task.cancel = [stream = self.stream] { stream->Cancel(); };
  self.stream->ReadAsync(task.sender().Done<Sound>(
      [](const Sound& sound) { return nb::make_tuple(FloatBytes(sound.samples), sound.last); }));
  return task;
}

}  // namespace

void BindSynthesis(nb::module_& module) {
  nb::class_<SynthesizerHandle>(module, "Synthesizer")
      .def_static("load", Load)
      .def("speakers",
           [](const SynthesizerHandle& self) { return self.synthesizer->info().speakers; })
      .def("speak", Speak);
  nb::class_<SpeechHandle>(module, "Speech")
      .def_ro("sample_rate", &SpeechHandle::sample_rate)
      .def("read", Read);
}

}  // namespace parley::python
