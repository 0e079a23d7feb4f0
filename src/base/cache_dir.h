#pragma once

#include <filesystem>

namespace parley {

// $PARLEY_CACHE, else $XDG_CACHE_HOME/parley, else ~/.cache/parley. It may not exist yet.
std::filesystem::path CacheDir();

}  // namespace parley
