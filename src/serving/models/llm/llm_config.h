// A language model's settings, from its config.pbtxt, a model.json of vLLM's, or the command line.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "parley/engine.h"
#include "serving/backend.h"

namespace parley::serving {

struct LlmSettings {
  // Sets what these settings name, and leaves the rest.
  void ApplyTo(EngineOptions& engine, Speculation& speculation_in_use) const;

  std::optional<Precision> precision;
  std::optional<int> kv_cache_mb;
  std::optional<int> max_context;
  std::optional<Speculation> speculation;
  std::filesystem::path draft_model;
  std::optional<int> max_image_pixels;
  std::optional<int> max_audio_seconds;
  std::optional<int> media_cache_mb;
  std::optional<int> image_tiles;
  std::optional<DeviceId> device;
};

std::optional<Speculation> SpeculationNamed(std::string_view name);

struct LlmConfig {
  ModelSpec spec;
  LlmSettings settings;
  // The checkpoint's folder or, if that is empty, the name that a model.json gives for it.
  std::filesystem::path folder;
  std::string source;
};

// The first of the source's folders that has config.json and safetensors, or else an empty path.
std::filesystem::path FindCheckpoint(const ModelSource& source);

LlmConfig ReadLlmConfig(const ModelSource& source, ConfigIssues& issues);

}  // namespace parley::serving
