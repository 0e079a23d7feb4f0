#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "parley/models.h"

namespace parley::cli {

inline constexpr const char* kKaldiFlagsNeedModel =
    "--second-pass, --beam, --lattice-beam and --max-active are for a Kaldi model; name one with "
    "--model";

// Shows downloads on standard error. Destroying it ends the line of its bar.
DownloadObserver ShowDownloads();

inline absl::StatusOr<std::filesystem::path> FetchModel(std::string_view source,
                                                        ModelKind kind = ModelKind::kAny) {
  return FindModel(source, kind, ShowDownloads());
}

}  // namespace parley::cli
