file(GLOB assets CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/web/[a-z]*[a-z]")

add_custom_command(OUTPUT assets.cc
  COMMAND "${CMAKE_COMMAND}" "-DFILES=${assets}" -DOUTPUT=assets.cc
          -P "${CMAKE_CURRENT_SOURCE_DIR}/Embed.cmake"
  DEPENDS ${assets} Embed.cmake
  COMMENT "Embedding the console"
  VERBATIM)

parley_layer(frontend_console
  SOURCES "${CMAKE_CURRENT_BINARY_DIR}/assets.cc" exports.cc file_socket.cc routes.cc
          stream_messages.cc stream_socket.cc
  PUBLIC parley_frontend_http
  PRIVATE parley_recordings parley_subtitles)
