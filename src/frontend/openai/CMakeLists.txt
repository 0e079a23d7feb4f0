find_package(ICU REQUIRED COMPONENTS uc)
find_package(ZLIB REQUIRED)

parley_layer(frontend_openai
  SOURCES embeddings.cc errors.cc model_list.cc
          audio/form.cc audio/hints.cc audio/multipart.cc audio/recording_answer.cc
          audio/recording_options.cc audio/recordings.cc audio/speech.cc audio/transcript_json.cc
          realtime/channel.cc realtime/client_event.cc realtime/conversation.cc realtime/items.cc
          realtime/response_events.cc realtime/route.cc realtime/session_settings.cc
          realtime/transcription.cc realtime/turns.cc
          responses/create.cc responses/read_items.cc responses/read_request.cc
          responses/read_tools.cc responses/routes.cc responses/store.cc responses/writer.cc
          text/completion.cc text/read_messages.cc text/read_request.cc text/reply_writer.cc
  PUBLIC parley_frontend_http
  PRIVATE parley_serving_chat parley_subtitles absl::cord ICU::uc ZLIB::ZLIB)
