#include "hub/safetensors/checkpoint.h"

#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/text_lines.h"

namespace parley::hub {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr size_t kMaxHeaderBytes = 32 << 20;
constexpr size_t kMaxShownBytes = 200;
constexpr std::string_view kNoWeightsPayload = "parley/no-weights";
// Far above any trained weight, and low enough that no square of one overflows.
constexpr float kMaxWeight = 1e15F;

template <typename... Pieces>
absl::Status Damaged(const std::string& file, const Pieces&... pieces) {
  return absl::DataLossError(
      absl::StrCat(file, " is damaged: ", pieces..., "; download or copy it again"));
}

std::string Shown(std::string_view text) {
  return absl::CHexEscape(text.substr(0, kMaxShownBytes));
}

// The size of an element, or 0 if the type is not a float.
size_t FloatBytes(std::string_view type) {
  return type == "F32" ? 4 : type == "F16" || type == "BF16" ? 2 : 0;
}

float FromHalf(uint16_t bits) {
  const bool finite = (bits & 0x7C00) != 0x7C00;
  const float size = finite ? std::bit_cast<float>((bits & 0x7FFFU) << 13) * 0x1p112F : INFINITY;
  return bits >= 0x8000 ? -size : size;
}

// Throws if a field is missing or of the wrong type.
bool ReadEntry(const Json& entry, std::string_view data, StoredTensor& tensor) {
  tensor.type = entry.at("dtype").get<std::string>();
  tensor.elements = 1;
  for (const Json& size : entry.at("shape")) {
    tensor.shape.push_back(size.get<int64_t>());
    if (!size.is_number_unsigned() ||
        __builtin_mul_overflow(tensor.elements, tensor.shape.back(), &tensor.elements)) {
      return false;
    }
  }
  const Json& begin = entry.at("data_offsets").at(0);
  const Json& end = entry.at("data_offsets").at(1);
  if (!begin.is_number_unsigned() || !end.is_number_unsigned() || begin > end ||
      end > data.size()) {
    return false;
  }
  tensor.bytes = data.substr(begin.get<size_t>(), end.get<size_t>() - begin.get<size_t>());
  const size_t width = FloatBytes(tensor.type);
  return width == 0 || std::cmp_equal(tensor.bytes.size() / width, tensor.elements);
}

}  // namespace

absl::StatusOr<std::set<std::string>> ReadShardNames(const fs::path& index) {
  PARLEY_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(index, kMaxHeaderBytes));
  const Json root = Json::parse(text, nullptr, false);
  if (!root.contains("weight_map")) return Damaged(index, "it has no weight_map");
  std::set<std::string> names;
  for (const Json& entry : root["weight_map"]) {
    const std::string name = entry.is_string() ? entry.get<std::string>() : "";
    if (!name.ends_with(".safetensors") ||
        name.find_first_of(std::string_view("/\0", 2)) != name.npos) {
      return Damaged(index, "it names \"", Shown(name), "\", which is no shard beside it");
    }
    names.insert(name);
  }
  return names;
}

bool LacksWeights(const absl::Status& status) {
  return status.GetPayload(kNoWeightsPayload).has_value();
}

absl::Status StoredTensor::Read(size_t first, std::span<float> out) const {
  const char* from = bytes.data() + first * FloatBytes(type);
  if (type == "F32") {
    std::memcpy(out.data(), from, out.size_bytes());
  } else {
    const bool bfloat16 = type == "BF16";
    for (size_t i = 0; i < out.size(); ++i) {
      uint16_t bits = 0;
      std::memcpy(&bits, from + i * sizeof(bits), sizeof(bits));
      out[i] = bfloat16 ? std::bit_cast<float>(uint32_t{bits} << 16) : FromHalf(bits);
    }
  }
  bool valid = true;
  for (const float value : out) valid &= std::abs(value) < kMaxWeight;
  if (valid) return absl::OkStatus();
  return Damaged(file, "the tensor ", name, " has values that are huge or no numbers");
}

void StoredTensor::Evict() const {
  const size_t before = reinterpret_cast<uintptr_t>(bytes.data()) % getpagesize();
  madvise(const_cast<char*>(bytes.data()) - before, before + bytes.size(), MADV_DONTNEED);
}

absl::StatusOr<Checkpoint> Checkpoint::Open(const fs::path& folder) {
  const fs::path single = folder / kWeights;
  const fs::path index = folder / kShardIndex;
  std::set<std::string> names = {single.filename()};
  Checkpoint checkpoint;
  checkpoint.name_ = single;
  if (std::error_code ignored; !fs::exists(single, ignored)) {
    if (!fs::exists(index, ignored)) {
      absl::Status missing = absl::NotFoundError(absl::StrCat(
          single.string(), " is missing; use a checkpoint with weights in the safetensors format"));
      missing.SetPayload(kNoWeightsPayload, absl::Cord());
      return missing;
    }
    checkpoint.name_ = index;
    PARLEY_ASSIGN_OR_RETURN(names, ReadShardNames(index));
  }
  for (const std::string& name : names) {
    PARLEY_ASSIGN_OR_RETURN(checkpoint.mappings_.emplace_back(), MappedFile::Open(folder / name));
    checkpoint.files_.push_back(folder / name);
    PARLEY_RETURN_IF_ERROR(checkpoint.Add(folder / name, checkpoint.mappings_.back().bytes()));
  }
  return checkpoint;
}

absl::StatusOr<Checkpoint> Checkpoint::Parse(const std::string& name, std::string_view bytes) {
  Checkpoint checkpoint;
  checkpoint.name_ = name;
  PARLEY_RETURN_IF_ERROR(checkpoint.Add(name, bytes));
  return checkpoint;
}

absl::Status Checkpoint::Add(const fs::path& file, std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) {
    return absl::DataLossError(
        absl::StrCat(file.string(), " is only a Git LFS pointer; run git lfs pull in its folder"));
  }
  uint64_t header_bytes = 0;
  if (bytes.size() < sizeof(header_bytes)) return Damaged(file, "it has no header");
  std::memcpy(&header_bytes, bytes.data(), sizeof(header_bytes));
  bytes.remove_prefix(sizeof(header_bytes));
  if (header_bytes > std::min(bytes.size(), kMaxHeaderBytes)) {
    return Damaged(file, "its header claims ", header_bytes, " bytes");
  }
  const Json header = Json::parse(bytes.substr(0, header_bytes), nullptr, false);
  if (!header.is_object()) return Damaged(file, "its header is no JSON object");
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    StoredTensor tensor{.name = name, .file = file};
    try {
      if (!ReadEntry(entry, bytes.substr(header_bytes), tensor)) {
        return Damaged(file, "the tensor ", Shown(name), " is cut short or has a wrong size");
      }
    } catch (const Json::exception&) {
      return Damaged(file, "the entry of the tensor ", Shown(name), " is malformed");
    }
    tensors_[name] = std::move(tensor);
  }
  return absl::OkStatus();
}

absl::StatusOr<const StoredTensor*> Checkpoint::Find(const std::string& name,
                                                     const std::vector<int64_t>& shape) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) {
    return Invalid(name_, " has no tensor ", name, "; check that config.json belongs to it");
  }
  const StoredTensor& tensor = found->second;
  if (FloatBytes(tensor.type) == 0) {
    return Invalid(tensor.file, ": the tensor ", name, " is ", Shown(tensor.type),
                   "; use a checkpoint in F32, F16 or BF16");
  }
  if (tensor.shape == shape) return &tensor;
  return Invalid(tensor.file, ": the tensor ", name, " has the shape [",
                 Shown(absl::StrJoin(tensor.shape, ", ")), "], but config.json calls for [",
                 absl::StrJoin(shape, ", "), "]");
}

}  // namespace parley::hub
