parley_layer(frontend_openai_text
  SOURCES completion.cc model_list.cc read_messages.cc read_request.cc reply_writer.cc routes.cc
  PUBLIC parley_frontend_http
  PRIVATE parley_frontend_openai_errors parley_serving_chat absl::cord)
