# What the messages of Triton's protocol mean, whether gRPC or REST carries them.
parley_layer(frontend_triton
  SOURCES management.cc queries.cc request_tensors.cc requests.cc texts.cc
  PUBLIC parley_frontend_common
  PRIVATE parley_proto)
set_source_files_properties(queries.cc PROPERTIES
  COMPILE_DEFINITIONS PARLEY_VERSION="${PROJECT_VERSION}")
