parley_layer(frontend_http
  SOURCES message.cc router.cc
  PUBLIC parley_frontend_common)
