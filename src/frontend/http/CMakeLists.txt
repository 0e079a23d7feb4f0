find_package(OpenSSL REQUIRED)
find_path(BEAST_INCLUDE_DIR boost/beast.hpp REQUIRED)

# Boost's headers are slow to compile, so they stay within the first three files.
parley_layer(frontend_http
  SOURCES network.cc request_parser.cc socket_connection.cc
          connection.cc message.cc origins.cc request_key.cc router.cc
  PUBLIC parley_frontend_common
  PRIVATE OpenSSL::SSL)
target_include_directories(parley_frontend_http SYSTEM PRIVATE "${BEAST_INCLUDE_DIR}")
