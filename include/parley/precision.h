#pragma once

namespace parley {

// The number format of a network's weights. kAuto is the fastest one that keeps the accuracy.
enum class Precision { kAuto, kFp32, kInt8, kInt4 };

}  // namespace parley
