find_package(ICU REQUIRED COMPONENTS uc)
find_package(ZLIB REQUIRED)

parley_layer(frontend_openai
  SOURCES embeddings.cc errors.cc model_list.cc
          audio/client_json.cc audio/form.cc audio/hints.cc audio/multipart.cc audio/realtime.cc
          audio/recording_answer.cc audio/recording_options.cc audio/recordings.cc
          audio/session_settings.cc audio/transcript_json.cc audio/turns.cc
          audio/speech.cc
          responses/create.cc responses/read_items.cc responses/read_request.cc
          responses/read_tools.cc responses/routes.cc responses/store.cc responses/writer.cc
          text/completion.cc text/read_messages.cc text/read_request.cc text/reply_writer.cc
  PUBLIC parley_frontend_http
  PRIVATE parley_serving_chat parley_subtitles absl::cord ICU::uc ZLIB::ZLIB)
