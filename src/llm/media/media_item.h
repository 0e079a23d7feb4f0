// An image or a clip of a conversation.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "llm/runtime/runtime.h"
#include "parley/generation.h"

namespace parley::llm {

// What is known of a media item before it is encoded.
struct MediaLayout {
  // The token count of each piece: a tile of an image, or a window of a clip.
  std::vector<int> pieces;
  int tile_rows = 0;
  int tile_columns = 0;
  int64_t frames = 0;  // of a clip's features
};

struct MediaItem {
  bool measured() const { return !digest.empty(); }

  std::shared_ptr<const Part> part;
  std::string name;    // for errors, such as "image 2"
  std::string digest;  // a hash of its owner and its content
  MediaLayout layout;
};

struct EncodedMedia {
  MediaLayout layout;
  std::vector<std::shared_ptr<const Embeddings>> pieces;
};

inline bool IsMedia(const Part& part) {
  return part.kind == Part::Kind::kImage || part.kind == Part::Kind::kAudio;
}

// "image" or "audio", which is also what chat templates call it.
inline const char* KindName(Part::Kind kind) {
  return kind == Part::Kind::kImage ? "image" : "audio";
}

}  // namespace parley::llm
