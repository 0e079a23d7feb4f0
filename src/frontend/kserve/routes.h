// Triton's REST protocol, which is KServe's v2 with extensions.
#pragma once

#include "frontend/http/router.h"

namespace parley::frontend {
namespace kserve {

// The two ways in which a path names a model.
inline constexpr const char* kModelPaths[] = {"/v2/models/{model}",
                                              "/v2/models/{model}/versions/{version}"};

// Up to this much JSON is read or written on the connection's thread.
inline constexpr size_t kMaxQuickJsonBytes = 32 << 10;

void AddInferenceRoutes(Router& router);
void AddDescriptionRoutes(Router& router);
void AddManagementRoutes(Router& router);

}  // namespace kserve

inline void AddKserveRoutes(Router& router) {
  kserve::AddInferenceRoutes(router);
  kserve::AddDescriptionRoutes(router);
  kserve::AddManagementRoutes(router);
}

}  // namespace parley::frontend
