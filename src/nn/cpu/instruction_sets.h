// The instruction sets that Highway and oneDNN pick on this processor.
#pragma once

#include <string>

namespace parley::nn::cpu {

struct Kernels {
  std::string version;          // of the library
  std::string instruction_set;  // by the library's own name for it
};

Kernels HighwayKernels();
Kernels OneDnnKernels();

}  // namespace parley::nn::cpu
