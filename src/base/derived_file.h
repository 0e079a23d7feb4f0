#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/files.h"

namespace parley {

// Arrays that are computed from other files once, then mapped from the cache folder. An entry is
// rebuilt if it is damaged, has another version, or its sources have changed. Immutable.
class DerivedFile {
 public:
  // An array, and whatever keeps it alive.
  struct Section {
    template <typename T>
    Section(std::span<const T> values, std::shared_ptr<const void> keeper)
        : bytes(reinterpret_cast<const char*>(values.data()), values.size_bytes()),
          owner(std::move(keeper)) {}

    template <typename T>
    static Section Of(std::vector<T> values) {
      auto kept = std::make_shared<const std::vector<T>>(std::move(values));
      return {std::span(*kept), kept};
    }

    std::string_view bytes;
    std::shared_ptr<const void> owner;
  };
  using Sections = std::vector<Section>;

  struct Recipe {
    std::filesystem::path folder;
    std::string kind;  // starts the file's name
    uint32_t version = 0;
    std::vector<std::filesystem::path> sources;
  };

  DerivedFile() = default;
  // Arrays that are not worth storing.
  explicit DerivedFile(Sections sections) : sections_(std::move(sections)) {}

  static absl::StatusOr<DerivedFile> OpenOrBuild(
      const Recipe& recipe, absl::FunctionRef<absl::StatusOr<Sections>()> build);

  template <typename T>
  std::span<const T> section(size_t index) const {
    const std::string_view bytes = sections_[index].bytes;
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  // An error if the arrays could not be stored, and so are held in memory.
  const absl::Status& stored() const { return stored_; }

 private:
  Sections sections_;
  absl::Status stored_;
};

}  // namespace parley
