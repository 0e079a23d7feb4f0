#pragma once

#include <memory>

#include "frontend/common/site.h"
#include "serving/upload.h"

namespace parley::frontend {

// Closing a large file takes long, so whoever holds it last leaves that to a worker.
inline std::shared_ptr<serving::Upload> NewUpload(const Site& site) {
  const uint64_t limit = serving::Upload::kLargestAtOnce * site.limits.max_upload_bytes;
  return {new serving::Upload(site.uploaded, limit),
          [&workers = site.workers](serving::Upload* upload) {
            workers.Post(WorkClass::kInteractive,
                         [owned = std::unique_ptr<serving::Upload>(upload)] {});
          }};
}

}  // namespace parley::frontend
