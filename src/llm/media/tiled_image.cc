#include "llm/media/tiled_image.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/status_macros.h"
#include "media/image_reader.h"
#include "media/image_resizer.h"
#include "transformer/model_config.h"

namespace parley::llm {
namespace {

using media::Image;
using media::ImageSize;
using transformer::kPause;
using transformer::ModelConfig;
using transformer::Steps;

constexpr int kLongestSide = 4096;
constexpr int kLanczos = 1;  // in Pillow's numbering

// Newer checkpoints have the image processor's config within processor_config.json.
absl::StatusOr<ModelConfig> ReadProcessor(const std::filesystem::path& folder) {
  const absl::StatusOr<ModelConfig> whole = ModelConfig::Read(folder / "processor_config.json");
  if (whole.ok() && whole->Has("image_processor")) return whole->Object("image_processor");
  return ModelConfig::Read(folder / "preprocessor_config.json");
}

std::vector<double> PerChannel(const ModelConfig& config, const char* key) {
  std::vector<double> values = config.Numbers(key);
  if (config.Has(key) && values.size() != Image::kChannels) {
    config.Refuse(key, "must have three numbers");
  }
  values.resize(Image::kChannels, 0.5);
  return values;
}

// The processor's own arithmetic, since its rounding decides the count of tiles.
ImageSize WithLongerSide(ImageSize size, int side) {
  const double aspect = static_cast<double>(size.width) / size.height;
  if (size.width >= size.height) return {side, static_cast<int>(side / aspect)};
  return {static_cast<int>(side * aspect), side};
}

Tiling::Plan FittedPlan(const Tiling& tiling, ImageSize size) {
  const auto tiles = [&](double pixels) {
    return std::max(1, static_cast<int>(std::lround(pixels / tiling.tile_size)));
  };
  const double longer = std::max(size.width, size.height);
  for (int across = tiles(std::min<double>(longer, tiling.longer_side)); across > 1; --across) {
    const double scale = std::min(1.0, across * tiling.tile_size / longer);
    const int rows = tiles(size.height * scale);
    const int columns = tiles(size.width * scale);
    const ImageSize grid{columns * tiling.tile_size, rows * tiling.tile_size};
    if (rows * columns <= Tiling::kMaxFittedTiles) return {grid, grid, rows, columns};
  }
  const ImageSize tile{tiling.tile_size, tiling.tile_size};
  return {tile, tile};
}

// `to` may be `from`.
Steps Resize(const Image& from, ImageSize size, Image& to) {
  if (&from == &to && from.size() == size) co_return;
  media::ImageResizer resizer(from, size);
  while (resizer.Advance()) co_yield kPause;
  to = resizer.Take();
}

}  // namespace

absl::StatusOr<Tiling> Tiling::Read(const std::filesystem::path& folder, int tile_size, int tiles) {
  PARLEY_ASSIGN_OR_RETURN(const ModelConfig config, ReadProcessor(folder));
  const int own_side = config.Object("size").Count("longest_edge", 4 * tile_size, kLongestSide);
  Tiling tiling{.tile_size = tile_size,
                .longer_side = std::min(tiles > 0 ? tiles * tile_size : own_side,
                                        std::min(kMaxTiles, kLongestSide / tile_size) * tile_size),
                .split = tiles > 0 || config.Flag("do_image_splitting", true)};
  tiling.fitted = tiles == 0 && tiling.split;
  if (config.Object("max_image_size").Count("longest_edge", tile_size) != tile_size) {
    config.Refuse("max_image_size", "must have the vision encoder's image_size");
  }
  if (config.Count("resample", kLanczos) != kLanczos) config.Refuse("resample", "must be 1");
  for (const char* key : {"do_resize", "do_rescale", "do_normalize"}) {
    if (!config.Flag(key, true)) config.Refuse(key, "must be true");
  }
  const double factor = config.Number("rescale_factor", 1.0 / 255);
  const std::vector<double> means = PerChannel(config, "image_mean");
  const std::vector<double> deviations = PerChannel(config, "image_std");
  if (std::ranges::min(deviations) <= 0) config.Refuse("image_std", "must be above 0");
  PARLEY_RETURN_IF_ERROR(config.status());
  for (int c = 0; c < Image::kChannels; ++c) {
    for (int byte = 0; byte < 256; ++byte) {
      tiling.levels[c][byte] = static_cast<float>((byte * factor - means[c]) / deviations[c]);
    }
  }
  return tiling;
}

Tiling::Plan Tiling::PlanFor(ImageSize size) const {
  if (fitted) return FittedPlan(*this, size);
  Plan plan{.scaled = WithLongerSide(size, longer_side), .stretched = {tile_size, tile_size}};
  int& shorter = size.width >= size.height ? plan.scaled.height : plan.scaled.width;
  shorter = std::max(shorter + shorter % 2, 1);
  if (!split) return plan;
  const auto tiles = [&](int length) { return std::max((length + tile_size - 1) / tile_size, 1); };
  const ImageSize grown = WithLongerSide(
      plan.scaled, tiles(std::max(plan.scaled.width, plan.scaled.height)) * tile_size);
  if (tiles(grown.width) * tiles(grown.height) == 1) return plan;
  plan.rows = tiles(grown.height);
  plan.columns = tiles(grown.width);
  plan.stretched = {plan.columns * tile_size, plan.rows * tile_size};
  return plan;
}

Steps TiledImage::Read(std::string_view file, int64_t max_pixels, absl::Status& status) {
  {
    absl::StatusOr<media::ImageReader> reader = media::ImageReader::Open(file, max_pixels);
    status = reader.status();
    while (status.ok() && !reader->ended()) {
      status = reader->Advance();
      co_yield kPause;
    }
    if (!status.ok()) co_return;
    grid_ = reader->Take();
  }
  plan_ = tiling_.PlanFor(grid_.size());
  for (Steps steps = Resize(grid_, plan_.scaled, grid_); steps.Advance();) co_yield kPause;
  for (Steps steps = Resize(grid_, plan_.stretched, grid_); steps.Advance();) co_yield kPause;
  const ImageSize tile{tiling_.tile_size, tiling_.tile_size};
  for (Steps steps = Resize(grid_, tile, whole_); steps.Advance();) co_yield kPause;
}

void TiledImage::CopyTile(int index, std::span<float> out) const {
  const int size = tiling_.tile_size;
  const bool whole = index == plan_.rows * plan_.columns;
  const int top = whole ? 0 : index / plan_.columns * size;
  const int left = whole ? 0 : index % plan_.columns * size;
  float* value = out.data();
  for (int c = 0; c < Image::kChannels; ++c) {
    for (int y = top; y < top + size; ++y) {
      const uint8_t* row = (whole ? whole_ : grid_).Row(y);
      for (int x = left; x < left + size; ++x) {
        *value++ = tiling_.levels[c][row[x * Image::kChannels + c]];
      }
    }
  }
}

}  // namespace parley::llm
