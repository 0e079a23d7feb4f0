#include "serving/placement.h"

#include "absl/strings/str_cat.h"

namespace parley::serving {

DeviceId ChooseDevice(const ModelSpec& spec, DeviceId usual, Findings& findings) {
  if (spec.wants_gpu == false) return {};
  if (!usual.is_gpu()) {
    if (spec.wants_gpu == true) {
      findings.warnings.emplace_back(
          "instance_group asks for KIND_GPU, but the model runs on the CPU, since the server's "
          "device is not cuda");
    }
    return usual;
  }
  if (!spec.gpus.empty()) usual.index = spec.gpus.front();
  if (spec.gpus.size() > 1) {
    findings.warnings.push_back(absl::StrCat(
        "instance_group names several GPUs, but the model runs only on GPU ", usual.index));
  }
  return usual;
}

}  // namespace parley::serving
