add_subdirectory(text)

parley_layer(frontend_openai_errors
  SOURCES errors.cc
  PUBLIC parley_frontend_http
  PRIVATE absl::cord)

find_package(ICU REQUIRED COMPONENTS uc)
find_package(ZLIB REQUIRED)

parley_layer(frontend_openai
  SOURCES routes.cc
          audio/client_json.cc audio/form.cc audio/hints.cc audio/multipart.cc audio/realtime.cc
          audio/recording_answer.cc audio/recording_options.cc audio/recordings.cc
          audio/session_settings.cc audio/transcript_json.cc audio/turns.cc
  PUBLIC parley_frontend_http
  PRIVATE parley_frontend_openai_errors parley_subtitles ICU::uc ZLIB::ZLIB)
