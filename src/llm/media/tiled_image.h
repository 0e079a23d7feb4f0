// What SmolVLM's processor does to an image. It is scaled to a fixed longer side, stretched to a
// whole number of square tiles, and cut up. One more tile shows the whole.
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

  struct Plan {
    media::ImageSize scaled;
    media::ImageSize stretched;
    // Both are 0 if the whole image is the only tile.
    int rows = 0;
    int columns = 0;
  };

  // Reads the processor's config. `tiles` overrides its longer side, unless it is 0.
  static absl::StatusOr<Tiling> Read(const std::filesystem::path& folder, int tile_size, int tiles);

  Plan PlanFor(media::ImageSize size) const;

  int tile_size = 0;
  int longer_side = 0;
  bool split = true;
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
