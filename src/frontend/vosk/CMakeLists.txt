parley_layer(frontend_vosk
  SOURCES control.cc replies.cc routes.cc sent_audio.cc
  PUBLIC parley_frontend_http)
