#pragma once

#include "base/files.h"
#include "speech/fixtures.h"
#include "support/status.h"
#include "support/temp_dir.h"

namespace parley::test {

// A folder of links to a test model's files, which a test may replace or remove.
class ModelCopy : public TempDir {
 public:
  explicit ModelCopy(const std::string& model) { Link(ModelDir(model), ""); }

  void Link(const fs::path& source, const fs::path& name) const {
    if (fs::is_directory(source)) {
      fs::create_directories(path() / name);
      for (const fs::directory_entry& entry : fs::directory_iterator(source)) {
        Link(entry, name / entry.path().filename());
      }
    } else {
      Remove(name);
      fs::create_symlink(source, path() / name);
    }
  }
  void Remove(const fs::path& name) const { fs::remove_all(path() / name); }
  std::string Read(const fs::path& name) const { return Must(ReadFile(path() / name, 1 << 30)); }

  absl::StatusOr<std::unique_ptr<Recognizer>> Load() const {
    return Recognizer::Load(path(), TestOptions());
  }
};

inline Transcript HearSample(Recognizer& recognizer, const StreamOptions& options = {}) {
  return Must(Must(recognizer.OpenStream(options))->Push({.samples = Sample(), .last = true}))
      .at(0);
}

// Matches a failed Status or StatusOr of any code.
MATCHER_P(Names, text, "") {
  *result_listener << "the status is " << StatusOf(arg);
  return StatusOf(arg).message().find(text) != std::string::npos;
}

}  // namespace parley::test
