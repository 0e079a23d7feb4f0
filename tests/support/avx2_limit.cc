// Holds Highway to AVX2 whenever ONEDNN_MAX_CPU_ISA holds oneDNN to it.
#include <hwy/targets.h>

#include <cstdlib>
#include <string_view>

namespace parley::test {
namespace {

[[maybe_unused]] const bool kLimited = [] {
  const char* limit = std::getenv("ONEDNN_MAX_CPU_ISA");
  if (limit == nullptr || std::string_view(limit) != "AVX2") return false;
  hwy::DisableTargets(HWY_AVX2 - 1);  // better targets have lower bits
  return true;
}();

}  // namespace
}  // namespace parley::test
