set(assets
  api.js api_key.js app.js attachments.js base.css capture_worklet.js chart.js chat.js completion.js
  controls.css conversation.css dom.js drop.js file_feed.js format.js icon.svg index.html
  messages.js metrics.js microphone.js models.js player.js recording.js server.css server.js
  stream.js subtitles.js talk.js timeline.js transcribe.css transcribe.js transcript.js words.js)
list(TRANSFORM assets PREPEND "${PROJECT_SOURCE_DIR}/web/")

add_custom_command(OUTPUT assets.cc
  COMMAND "${CMAKE_COMMAND}" "-DFILES=${assets}" -DOUTPUT=assets.cc
          -P "${CMAKE_CURRENT_SOURCE_DIR}/Embed.cmake"
  DEPENDS ${assets} Embed.cmake
  COMMENT "Embedding the console"
  VERBATIM)

parley_layer(frontend_console
  SOURCES "${CMAKE_CURRENT_BINARY_DIR}/assets.cc" routes.cc stream_messages.cc stream_socket.cc
  PUBLIC parley_frontend_http)
