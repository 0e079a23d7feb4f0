#pragma once

namespace parley {

// The number format of a network's weights. kAuto is the fastest one that keeps the accuracy.
// kInt8 and kInt4 are for the CPU, and kFp16 for a GPU.
enum class Precision { kAuto, kFp32, kInt8, kInt4, kFp16 };

}  // namespace parley
