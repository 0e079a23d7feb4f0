// Kaldi reports errors by throwing or aborting, and reads "names" that can be shell commands. All
// calls into it go through these, which give a Status and open only plain files.
#pragma once

#include <filesystem>
#include <istream>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace parley::speech {

// An error reads "`context`: the cause".
absl::Status GuardKaldi(std::string_view context, absl::FunctionRef<void()> call);

// Errors name the file.
absl::Status ReadWithKaldi(const std::filesystem::path& path,
                           absl::FunctionRef<void(std::istream&)> read);

// Consumes the mark at the start of a Kaldi file, and returns whether the file is binary.
bool ReadKaldiHeader(std::istream& in);

// Negative past the end.
std::streamoff BytesLeft(std::istream& in);

// Throws if a network or an n-gram model comes next and is cut short, since Kaldi would not free
// the part that it has read.
void RequireWholeObject(std::istream& in);

template <typename T>
absl::Status ReadKaldiObject(const std::filesystem::path& path, T& object) {
  return ReadWithKaldi(path, [&](std::istream& in) {
    const bool binary = ReadKaldiHeader(in);
    RequireWholeObject(in);
    object.Read(in, binary);
  });
}

// For files that are each whole, but do not belong together.
absl::Status Mismatch(const std::filesystem::path& path, std::string_view problem);

}  // namespace parley::speech
