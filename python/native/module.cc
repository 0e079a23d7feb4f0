// parley._native. It gives tuples, in the order of the fields of the package's dataclasses.
#include "audio.h"
#include "bindings.h"
#include "parley/models.h"
#include "parley/workers.h"
#include "stream.h"
#include "task.h"

namespace parley::python {

void TakeHardware(Keywords& keywords, DeviceId& device, Precision& precision) {
  std::string name;
  if (keywords.Take("device", name, "a str")) device = Checked(ParseDevice(name));
  if (keywords.Take("precision", name, "a str")) precision = Checked(ParsePrecision(name));
}

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature
  // Daemon threads may hold objects to the end.
  nb::set_leak_warnings(false);
  module.attr("VERSION") = PARLEY_VERSION;
  module.attr("DEFAULT_SPEECH_MODEL") = kDefaultSpeechModel;
  module.attr("DEFAULT_LANGUAGE_MODEL") = kDefaultLanguageModel;
  module.attr("DEFAULT_VOICE") = kDefaultVoice;
  module.def("enter", EnterLibrary);
  module.def("set_threads", [](int count) {
    EnterLibrary();
    Check(SetWorkerThreads(count));
  });
  BindTasks(module);
  BindAudio(module);
  BindStreams(module);
  BindRecognition(module);
  BindGeneration(module);
  BindSynthesis(module);
}

}  // namespace parley::python
