parley_layer(hub
  SOURCES download.cc hub.cc unpack.cc
  PUBLIC parley_base
  PRIVATE archive curl)

add_subdirectory(safetensors)
