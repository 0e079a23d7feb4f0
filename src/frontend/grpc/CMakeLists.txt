find_package(gRPC CONFIG REQUIRED)

parley_layer(frontend_grpc
  SOURCES calls.cc messages.cc queries.cc server.cc stream_call.cc unary_call.cc
  PUBLIC parley_serving
  PRIVATE parley_proto gRPC::grpc++)
set_source_files_properties(queries.cc PROPERTIES
  COMPILE_DEFINITIONS PARLEY_VERSION="${PROJECT_VERSION}")
