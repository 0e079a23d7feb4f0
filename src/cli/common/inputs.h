// Expands FILE arguments (files, folders and Kaldi lists) into recordings.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "parley/audio.h"

namespace parley::cli {

struct Input {
  // A path, or "-" for standard input.
  std::string file;
  // The utterance id: one unique word, for CTM files, archives and references.
  std::string key;
  // The preferred name of its output file: a relative path with no ".." and no extension.
  std::filesystem::path stem;
  // Whether it comes from a wav.scp, so that its key is the name that the user knows.
  bool listed = false;
  // An error if listing has already shown that the input cannot be read.
  absl::Status status;

  // For messages.
  std::string name() const { return file == "-" ? "standard input" : file; }
  parley::Recording recording() const;
};

// A folder, or a Kaldi list (NAME.scp or scp:FILE), which stands for any number of recordings.
bool IsCollection(const std::string& argument);

// A collection that cannot be read becomes one input with an error.
std::vector<Input> ListInputs(std::span<const std::string> arguments);

}  // namespace parley::cli
