// The files of web/, which Embed.cmake builds into the program.
#pragma once

#include <span>
#include <string_view>

namespace parley::frontend {

struct Asset {
  std::string_view name;
  std::string_view content_type;
  std::string_view digest;  // of the bytes, in hexadecimal
  std::string_view bytes;
};

std::span<const Asset> ConsoleAssets();

}  // namespace parley::frontend
