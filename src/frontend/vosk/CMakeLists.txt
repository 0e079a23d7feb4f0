parley_layer(frontend_vosk
  SOURCES control.cc replies.cc routes.cc
  PUBLIC parley_frontend_http)
