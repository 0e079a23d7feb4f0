#include "cli/build_report.h"

#include <onnxruntime/core/session/onnxruntime_c_api.h>

extern "C" {
#include <libavutil/avutil.h>
}

#include "absl/strings/str_cat.h"
#include "nn/cpu/instruction_sets.h"

namespace parley::cli {

std::string BuildReport() {
  const nn::cpu::Kernels highway = nn::cpu::HighwayKernels();
  const nn::cpu::Kernels onednn = nn::cpu::OneDnnKernels();
  std::string report = "parley " PARLEY_VERSION;
  absl::StrAppend(&report, "\ncommit: ", BuildCommit(), "\ncompiler: " PARLEY_COMPILER);
  absl::StrAppend(&report, "\nlibraries: Kaldi " PARLEY_KALDI_VERSION ", oneDNN ", onednn.version,
                  ", Highway ", highway.version, ", ONNX Runtime ",
                  OrtGetApiBase()->GetVersionString(), ", gRPC " PARLEY_GRPC_VERSION ", FFmpeg ",
                  av_version_info());
  absl::StrAppend(&report, "\ncpu: Highway ", highway.instruction_set, ", oneDNN ",
                  onednn.instruction_set);
  return report;
}

}  // namespace parley::cli
