// A model's safetensors files, mapped. Every error names the file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/files.h"

namespace parley::hub {

inline constexpr std::string_view kWeights = "model.safetensors";
inline constexpr std::string_view kShardIndex = "model.safetensors.index.json";

// The safetensors files that an index names. They lie beside it.
absl::StatusOr<std::set<std::string>> ReadShardNames(const std::filesystem::path& index);

// Whether Checkpoint::Open failed because the folder has neither kWeights nor kShardIndex.
bool LacksWeights(const absl::Status& status);

struct StoredTensor {
  // Converts the elements from `first` on to floats. A non-finite one is an error. Thread-safe.
  absl::Status Read(size_t first, std::span<float> out) const;
  // Unmaps its pages until the next Read, so that a large checkpoint is never resident as a whole.
  void Evict() const;

  std::string name;
  std::string file;
  std::string type;
  std::vector<int64_t> shape;
  int64_t elements = 0;
  std::string_view bytes;
};

// Immutable.
class Checkpoint {
 public:
  // Opens model.safetensors, or the shards that model.safetensors.index.json names.
  static absl::StatusOr<Checkpoint> Open(const std::filesystem::path& folder);

  // `bytes` must outlive it.
  static absl::StatusOr<Checkpoint> Parse(const std::string& name, std::string_view bytes);

  const std::vector<std::filesystem::path>& files() const { return files_; }

  bool Has(const std::string& name) const { return tensors_.contains(name); }
  // An error unless the tensor exists, and holds floats of this shape.
  absl::StatusOr<const StoredTensor*> Find(const std::string& name,
                                           const std::vector<int64_t>& shape) const;

 private:
  absl::Status Add(const std::filesystem::path& file, std::string_view bytes);

  std::string name_;  // of the single file or the index
  std::vector<std::filesystem::path> files_;
  std::vector<MappedFile> mappings_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace parley::hub
