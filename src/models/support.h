// Judges a model by its small files, before its weights are downloaded.
#pragma once

#include <filesystem>

#include "hub/hub.h"
#include "parley/engine.h"
#include "parley/recognizer.h"

namespace parley::models {

// Each refers to its options, which must outlive it.
hub::Support SpeechModel(const RecognizerOptions& options);
hub::Support LanguageModel(const EngineOptions& options);
hub::Support SecondPass();
// Takes a model of any kind that Parley runs.
hub::Support AnyModel();

}  // namespace parley::models
