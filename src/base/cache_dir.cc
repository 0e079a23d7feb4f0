#include "base/cache_dir.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

namespace parley {
namespace {

std::filesystem::path FromEnvironment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::filesystem::path HomeDir() {
  if (auto home = FromEnvironment("HOME"); !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  getpwuid_r(getuid(), &entry, strings.data(), strings.size(), &found);
  return found == nullptr ? "." : found->pw_dir;
}

}  // namespace

std::filesystem::path CacheDir() {
  if (auto dir = FromEnvironment("PARLEY_CACHE"); !dir.empty()) return dir;
  if (auto dir = FromEnvironment("XDG_CACHE_HOME"); !dir.empty()) return dir / "parley";
  return HomeDir() / ".cache" / "parley";
}

}  // namespace parley
