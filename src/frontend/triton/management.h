#pragma once

#include <span>

#include "frontend/triton/queries.h"

namespace parley::frontend {

// The calls about the repository, shared memory, traces and the log.
std::span<const NamedQuery> ManagementQueries();

}  // namespace parley::frontend
