#include "serving/triton/instance_group.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "json/json.h"

namespace parley::serving {
namespace {

constexpr int kMaxInstances = 1024;  // of one group

}  // namespace

int ReadInstanceGroups(std::string_view json, ModelSpec& spec, ConfigIssues& issues) {
  int64_t in_triton = 0;
  for (const Json& group : Json::parse(json)) {
    const Json kind = group.value("kind", Json());
    const Json gpus = group.value("gpus", Json());
    const int count = group.value("count", 0);
    if (kind == "KIND_GPU") spec.wants_gpu = true;
    if (kind == "KIND_CPU" && !spec.wants_gpu) spec.wants_gpu = false;
    spec.gpus.insert(spec.gpus.end(), gpus.begin(), gpus.end());
    if (count < 0) issues.AddError("instance_group: count", count, "0 or more");
    spec.instances += std::clamp(count, 0, kMaxInstances);
    in_triton += std::max(count, 1) * std::max<int64_t>(std::ssize(gpus), 1);
  }
  return static_cast<int>(std::clamp<int64_t>(in_triton, 1, std::numeric_limits<int>::max()));
}

DeviceId ChooseDevice(const ModelSpec& spec, DeviceId usual, ConfigIssues& issues) {
  if (spec.wants_gpu == false) return {};
  if (!usual.is_gpu()) {
    if (spec.wants_gpu == true) {
      issues.warnings.emplace_back(
          "instance_group asks for KIND_GPU, but the model runs on the CPU, since the server's "
          "device is not cuda");
    }
    return usual;
  }
  if (!spec.gpus.empty()) usual.index = spec.gpus.front();
  if (spec.gpus.size() > 1) {
    issues.warnings.push_back(absl::StrCat(
        "instance_group names several GPUs, but the model runs only on GPU ", usual.index));
  }
  return usual;
}

}  // namespace parley::serving
