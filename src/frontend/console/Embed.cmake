# Writes OUTPUT, which defines ConsoleAssets() of assets.h with the contents of FILES.
set(type.css "text/css; charset=utf-8")
set(type.html "text/html; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")

set(rows "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  cmake_path(GET path EXTENSION LAST_ONLY extension)
  if(NOT DEFINED type${extension})
    message(FATAL_ERROR "${name} has no content type; add one to ${CMAKE_CURRENT_LIST_FILE}")
  endif()
  file(SHA256 "${path}" digest)
  file(READ "${path}" bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND rows "  {\"${name}\", \"${type${extension}}\", \"${digest}\", \"${bytes}\"sv},\n")
endforeach()

file(WRITE "${OUTPUT}" "#include \"frontend/console/assets.h\"

using std::operator\"\"sv;

static constexpr parley::frontend::Asset kAssets[] = {
${rows}};

std::span<const parley::frontend::Asset> parley::frontend::ConsoleAssets() { return kAssets; }
")
