#include "serving/chat/media_markers.h"

#include <array>
#include <map>
#include <utility>

#include "base/errors.h"

namespace parley::serving {
namespace {

struct Files {
  std::string_view marker;
  Part::Kind kind;
  bool taken;  // by the model
  std::vector<std::string> all;
};

struct Marked {
  size_t end;  // of its marker
  Part part;
};

}  // namespace

absl::StatusOr<Content> PlaceMedia(std::string_view text, std::vector<std::string> images,
                                   std::vector<std::string> audio, const EngineInfo& engine) {
  std::array kinds = {Files{"<image>", Part::Kind::kImage, engine.takes_images, std::move(images)},
                      Files{"<audio>", Part::Kind::kAudio, engine.takes_audio, std::move(audio)}};
  std::vector<Part> parts;
  std::map<size_t, Marked> marked;
  for (auto& [marker, kind, taken, files] : kinds) {
    if (files.empty() && !taken) continue;
    size_t count = 0;
    for (size_t at = 0; (at = text.find(marker, at)) != std::string_view::npos; ++at, ++count) {
      if (count >= files.size()) continue;
      marked[at] = {at + marker.size(), {.kind = kind, .bytes = std::move(files[count])}};
    }
    if (count == 0) {
      for (std::string& file : files) parts.push_back({.kind = kind, .bytes = std::move(file)});
    } else if (count != files.size()) {
      return Invalid("the number of ", marker, " markers in the text is ", count,
                     ", but that of the files is ", files.size(),
                     "; write a marker for each file, or none");
    }
  }
  size_t copied = 0;
  for (auto& [at, medium] : marked) {
    if (at > copied) parts.push_back(Part::Text(std::string(text.substr(copied, at - copied))));
    parts.push_back(std::move(medium.part));
    copied = medium.end;
  }
  if (copied < text.size()) parts.push_back(Part::Text(std::string(text.substr(copied))));
  return Content(std::move(parts));
}

}  // namespace parley::serving
