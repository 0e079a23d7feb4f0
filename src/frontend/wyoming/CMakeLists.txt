parley_layer(frontend_wyoming
  SOURCES events.cc protocol.cc speaking.cc
  PUBLIC parley_frontend_common)
