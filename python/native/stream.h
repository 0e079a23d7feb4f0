#pragma once

#include <memory>

#include "parley/transcribe.h"
#include "values.h"

namespace parley::python {

nb::object TranscriptionTuple(const Transcription& whole);

// `format` is that of the bytes that may be pushed.
nb::object StreamObject(std::unique_ptr<SpeechStream> stream, PcmFormat format, bool partial);

void BindStreams(nb::module_& module);

}  // namespace parley::python
