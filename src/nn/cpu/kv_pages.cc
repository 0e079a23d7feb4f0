#include "nn/cpu/kv_pages.h"

#include <sys/mman.h>

#include <cstring>
#include <new>

namespace parley::nn::cpu {
namespace {

size_t HeadBytes(const KvShape& shape) {
  return (shape.reduced ? KvHead<true>::Bytes : KvHead<false>::Bytes)(shape.head_size);
}

}  // namespace

size_t CpuKvPages::PageBytes(const KvShape& shape) {
  return HeadBytes(shape) * shape.layers * shape.heads;
}

CpuKvPages::CpuKvPages(const KvShape& shape, int pages)
    : shape_(shape),
      head_bytes_(HeadBytes(shape)),
      page_bytes_(PageBytes(shape)),
      bytes_(page_bytes_ * pages) {
  void* memory = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  madvise(memory, bytes_, MADV_HUGEPAGE);  // a layer reads a little of every page
  memory_ = static_cast<std::byte*>(memory);
}

CpuKvPages::~CpuKvPages() { munmap(memory_, bytes_); }

void CpuKvPages::Copy(int from, int to) const {
  std::memcpy(memory_ + to * page_bytes_, memory_ + from * page_bytes_, page_bytes_);
}

}  // namespace parley::nn::cpu
