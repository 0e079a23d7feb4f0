#include "serving/config/uploaded_model.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/errors.h"
#include "base/files.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "serving/config/model_store.h"

namespace parley::serving {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFiles = 1024;
constexpr int kMaxDepth = 16;

}  // namespace

absl::StatusOr<TempFolder> WriteUploadedModel(const UploadedFiles& files) {
  if (files.size() > kMaxFiles) return Invalid("a load takes at most ", kMaxFiles, " files");
  for (const auto& [name, bytes] : files) {
    if (!StaysInside(name) || !fs::path(name).lexically_normal().has_filename() || name == "." ||
        std::ranges::count(name, '/') >= kMaxDepth) {
      return Invalid("the file ", Quote(name),
                     " must lie within the model's folder, as file:1/model.onnx does");
    }
  }
  std::error_code error;
  std::string folder = fs::temp_directory_path(error) / "parley-upload-XXXXXX";
  if (error || mkdtemp(folder.data()) == nullptr) {
    return absl::ErrnoToStatus(error ? error.value() : errno,
                               "cannot make a folder for the files; check the server's TMPDIR");
  }
  TempFolder model(new fs::path(folder), [](const fs::path* made) {
    std::error_code ignored;
    fs::remove_all(*made, ignored);
    delete made;
  });
  for (const auto& [name, bytes] : files) {
    const fs::path path = *model / name;
    fs::create_directories(path.parent_path(), error);
    if (error) return Invalid("cannot make the folder of ", Quote(name), ": ", error.message());
    PARLEY_RETURN_IF_ERROR(WriteFileAtomically(path, bytes));
  }
  return model;
}

}  // namespace parley::serving
