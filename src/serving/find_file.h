// Looks for a model's files in its folders. A path that cannot be read counts as missing.
#pragma once

#include <filesystem>
#include <span>

namespace parley::serving {

inline bool IsFile(const std::filesystem::path& path) {
  std::error_code ignored;
  return is_regular_file(path, ignored);
}

inline bool IsFolder(const std::filesystem::path& path) {
  std::error_code ignored;
  return is_directory(path, ignored);
}

// `name` within the first of the folders in which it passes `test`, or an empty path.
inline std::filesystem::path FindIn(std::span<const std::filesystem::path> folders,
                                    const std::filesystem::path& name,
                                    bool (*test)(const std::filesystem::path&) = IsFile) {
  for (const std::filesystem::path& folder : folders) {
    if (test(folder / name)) return folder / name;
  }
  return {};
}

}  // namespace parley::serving
