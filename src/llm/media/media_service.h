#pragma once

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/functional/any_invocable.h"
#include "llm/media/media_cache.h"
#include "llm/media/media_encoder.h"
#include "llm/media/steps_queue.h"

namespace parley::llm {

// Runs a model's encoder for all its sessions, on the workers and in short steps. Thread-safe, and
// its work keeps it alive. `done` is called once, on a worker, and never from within its call.
// Errors start with the item's name. Once `cancelled` is true, work ends within a step.
class MediaService : public std::enable_shared_from_this<MediaService> {
 public:
  // The most items that are checked at once, and the most that are encoded. It bounds the memory of
  // decoded images; one encoding alone already uses all idle workers.
  static constexpr size_t kMaxAtOnce = 4;

  using Flag = std::shared_ptr<const std::atomic<bool>>;
  template <typename T>
  using Done = absl::AnyInvocable<void(absl::StatusOr<T>) &&>;

  struct Result {
    std::shared_ptr<const EncodedMedia> encoded;
    bool cached = false;
  };

  MediaService(std::unique_ptr<const MediaEncoder> encoder, const nn::Device& device,
               size_t cache_bytes, Executor& executor);

  const MediaEncoder& encoder() const { return *encoder_; }

  // Validates the whole item, and fills in its digest and layout.
  void Measure(std::string owner, MediaItem item, Flag cancelled, Done<MediaItem> done);

  // These take a measured item. Find returns null if it is not cached.
  std::shared_ptr<const EncodedMedia> Find(const MediaItem& item) {
    return cache_.Find(item.digest);
  }
  // Queues behind other items, and reuses a running encoding of the same content.
  void Encode(MediaItem item, Flag cancelled, Done<Result> done);

 private:
  void Check(MediaItem item, Flag cancelled, Done<MediaItem> done);
  transformer::Steps EncodeOrFind(nn::Queue& queue, const MediaItem& item, Result& result,
                                  absl::Status& status);

  const std::unique_ptr<const MediaEncoder> encoder_;
  MediaCache cache_;
  Executor& executor_;
  const std::shared_ptr<StepsQueue> checks_, encodings_;
};

// Null for a text-only model. `width` is that of the decoder's embeddings.
absl::StatusOr<std::shared_ptr<MediaService>> LoadMediaService(const std::filesystem::path& folder,
                                                               const text::Tokenizer& tokenizer,
                                                               int width,
                                                               const EngineOptions& options,
                                                               Executor& executor);

}  // namespace parley::llm
