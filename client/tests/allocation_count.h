#pragma once

#include <cstddef>

namespace parley::client::test {

// All that operator new has given this thread so far.
size_t AllocatedBytes();

}  // namespace parley::client::test
