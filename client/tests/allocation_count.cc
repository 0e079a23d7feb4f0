#include "allocation_count.h"

#include <cstdlib>
#include <new>

namespace {
thread_local size_t allocated = 0;
}

size_t parley::client::test::AllocatedBytes() { return allocated; }

void* operator new(size_t size, const std::nothrow_t&) noexcept {
  allocated += size;
  return std::malloc(size == 0 ? 1 : size);
}

void* operator new(size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
