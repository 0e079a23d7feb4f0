// From the arguments of `transcribe` to a list of recordings.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace parley::cli {

struct Input {
  // A path, or "-" for standard input.
  std::string file;
  // One word that no other input has, for CTM files, archives and references.
  std::string key;
  // What its output file would best be called: a relative path without "..", and no extension.
  std::filesystem::path stem;
  // Whether it comes from a wav.scp, so that its key is the name that the user knows.
  bool listed = false;
  // Why it cannot be read, if that is known already.
  absl::Status refusal;

  // For messages.
  std::string name() const { return file == "-" ? "standard input" : file; }
  // Whether it is a pipe or a device, which can keep a reader waiting and gives its bytes once.
  bool IsStream() const;
};

// A folder, or a Kaldi list (NAME.scp or scp:FILE), which stands for any number of recordings.
bool IsCollection(const std::string& argument);

// A collection that cannot be read becomes one refused input.
std::vector<Input> ListInputs(std::span<const std::string> arguments);

}  // namespace parley::cli
