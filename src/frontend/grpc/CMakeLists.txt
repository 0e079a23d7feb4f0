find_package(gRPC CONFIG REQUIRED)

parley_layer(frontend_grpc
  SOURCES call_loop.cc calls.cc credentials.cc management.cc queries.cc request_tensors.cc requests.cc
          responses.cc server.cc stream_call.cc unary_call.cc
  PUBLIC parley_frontend_common
  PRIVATE parley_proto gRPC::grpc++)
set_source_files_properties(queries.cc PROPERTIES
  COMPILE_DEFINITIONS PARLEY_VERSION="${PROJECT_VERSION}")
