#include "nn/cpu/instruction_sets.h"

#include <hwy/targets.h>
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include <cstdint>
#include <string_view>

namespace parley::nn::cpu {
namespace {

std::string Dotted(int major, int minor, int patch) {
  return std::to_string(major) + '.' + std::to_string(minor) + '.' + std::to_string(patch);
}

}  // namespace

Kernels HighwayKernels() {
  const int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  const int64_t best = usable & -usable;  // better targets have lower bits
  return {Dotted(HWY_MAJOR, HWY_MINOR, HWY_PATCH), hwy::TargetName(best)};
}

Kernels OneDnnKernels() {
  constexpr std::string_view kPrefix = "cpu_isa_";
  std::string_view name = dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa());
  if (name.starts_with(kPrefix)) name.remove_prefix(kPrefix.size());
  const dnnl_version_t& version = *dnnl_version();
  return {Dotted(version.major, version.minor, version.patch), std::string(name)};
}

}  // namespace parley::nn::cpu
