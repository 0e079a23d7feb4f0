#pragma once

#ifdef TRITON_ENABLE_GPU
#include <cuda_runtime_api.h>
#else
struct cudaIpcMemHandle_t {};  // NOLINT(readability-identifier-naming): CUDA's name
#endif
