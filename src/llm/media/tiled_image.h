// An image for SmolVLM. It is stretched to a whole number of square tiles, and cut up. One more
// tile shows the whole.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "media/image.h"
#include "parley/engine.h"
#include "transformer/steps.h"

namespace parley::llm {

struct Tiling {
  // The most tiles on a side for which the model has marker tokens.
  static constexpr int kMaxTiles = EngineOptions::kMaxImageTiles;
  // A page of print can still be read in this many, and each costs as much as 700 tokens of text.
  static constexpr int kMaxFittedTiles = 6;

  struct Plan {
    media::ImageSize scaled;
    media::ImageSize stretched;
    // Both are 0 if the whole image is the only tile.
    int rows = 0;
    int columns = 0;
  };

  // Reads the processor's config. Unless `tiles` is 0, any image is scaled to that many on its
  // longer side, as the publisher's processor does.
  static absl::StatusOr<Tiling> Read(const std::filesystem::path& folder, int tile_size, int tiles);

  Plan PlanFor(media::ImageSize size) const;

  int tile_size = 0;
  int longer_side = 0;
  bool split = true;
  bool fitted = true;                                                    // to each image's pixels
  std::array<std::array<float, 256>, media::Image::kChannels> levels{};  // normalized bytes
};

class TiledImage {
 public:
  // The tiling must outlive it.
  explicit TiledImage(const Tiling& tiling) : tiling_(tiling) {}

  transformer::Steps Read(std::string_view file, int64_t max_pixels, absl::Status& status);

  // Writes a tile as [channel][y][x]. The tiles are in reading order, and the whole image is last.
  void CopyTile(int index, std::span<float> out) const;

 private:
  const Tiling& tiling_;
  Tiling::Plan plan_;
  media::Image grid_;
  media::Image whole_;
};

}  // namespace parley::llm
