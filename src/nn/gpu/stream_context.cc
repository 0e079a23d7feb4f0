#include "nn/gpu/stream_context.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace parley::nn::gpu {
namespace {

constexpr size_t kMinChunkBytes = size_t{1} << 20;
// Longer copies go in pieces, so that little memory is pinned.
constexpr size_t kPieceBytes = size_t{16} << 20;
constexpr size_t kAlignment = 16;

}  // namespace

std::byte* Scratch::Reserve(size_t bytes) {
  if (bytes <= bytes_) return allocation_.get();
  allocation_.reset();
  bytes_ = 0;
  allocation_ = processor_.Allocate(bytes);
  bytes_ = bytes;
  return allocation_.get();
}

StreamContext::StreamContext(const Processor& processor)
    : operands(processor),
      results(processor),
      processor_(processor),
      stream_(processor.NewStream()) {}

Stream& StreamContext::stream() {
  if (unsent_.bytes > 0) stream_->Copy(unsent_.to, unsent_.from, unsent_.bytes);
  unsent_ = {};
  return *stream_;
}

std::pair<const StreamContext::Chunk*, size_t> StreamContext::Stage(
    std::span<const std::byte> values) {
  const size_t bytes = (values.size() + kAlignment - 1) / kAlignment * kAlignment;
  auto chunk =
      std::ranges::find_if(chunks_, [&](const Chunk& c) { return bytes <= c.size - c.used; });
  if (chunk == chunks_.end()) {
    const size_t size = std::bit_ceil(std::max(bytes, kMinChunkBytes));
    chunk =
        chunks_.insert(chunk, {processor_.AllocatePinned(size), processor_.Allocate(size), size});
  }
  const size_t start = std::exchange(chunk->used, chunk->used + bytes);
  staged_ += bytes;
  std::ranges::copy(values, chunk->pinned.get() + start);
  return {&*chunk, start};
}

const std::byte* StreamContext::SendBytes(std::span<const std::byte> values) {
  if (values.empty()) return nullptr;
  const auto [chunk, start] = Stage(values);
  std::byte* const to = chunk->device.get() + start;
  if (start == 0 || to != unsent_.to + unsent_.bytes) {
    stream();
    unsent_ = {to, chunk->pinned.get() + start, 0};
  }
  unsent_.bytes += chunk->used - start;
  return to;
}

void StreamContext::Upload(std::span<const std::byte> from, void* to) {
  for (size_t done = 0; done < from.size(); done += kPieceBytes) {
    if (staged_ >= kPieceBytes) Wait();
    const auto piece = from.subspan(done, std::min(kPieceBytes, from.size() - done));
    const auto [chunk, start] = Stage(piece);
    stream_->Copy(static_cast<std::byte*>(to) + done, chunk->pinned.get() + start, piece.size());
  }
}

const std::byte* StreamContext::FetchBytes(const void* from, size_t bytes) {
  if (bytes > fetched_size_) {
    const size_t size = std::bit_ceil(std::max(bytes, kMinChunkBytes));
    fetched_ = processor_.AllocatePinned(size);
    fetched_size_ = size;
  }
  if (bytes > 0) stream_->Copy(fetched_.get(), from, bytes);
  Wait();
  return fetched_.get();
}

void StreamContext::Download(const void* from, std::span<std::byte> to) {
  for (size_t done = 0; done < to.size(); done += kPieceBytes) {
    const size_t bytes = std::min(kPieceBytes, to.size() - done);
    std::copy_n(FetchBytes(static_cast<const std::byte*>(from) + done, bytes), bytes, &to[done]);
  }
}

void StreamContext::Wait() {
  unsent_ = {};
  stream_->Wait();
  for (Chunk& chunk : chunks_) chunk.used = 0;
  staged_ = 0;
}

}  // namespace parley::nn::gpu
