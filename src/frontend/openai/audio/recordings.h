// POST /v1/audio/transcriptions and /v1/audio/translations.
#pragma once

#include <memory>

#include "frontend/http/router.h"
#include "frontend/openai/audio/recording_options.h"
#include "serving/upload.h"

namespace parley::frontend::openai {

void ServeRecording(const Exchange& exchange, Task task,
                    std::shared_ptr<serving::UploadedBytes> uploaded);

}  // namespace parley::frontend::openai
