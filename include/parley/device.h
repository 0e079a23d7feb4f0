#pragma once

namespace parley {

// Where a model computes.
struct DeviceId {
  enum class Kind {
    kCpu,
    kCuda,      // needs a build with CUDA
    kEmulated,  // the code for CUDA, on CPU threads; it is for tests, and slow
  };

  bool is_gpu() const { return kind != Kind::kCpu; }

  Kind kind = Kind::kCpu;
  int index = 0;  // among the devices that CUDA sees
};

}  // namespace parley
