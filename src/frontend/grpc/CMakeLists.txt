find_package(gRPC CONFIG REQUIRED)

parley_layer(frontend_grpc
  SOURCES call_loop.cc calls.cc metadata.cc requests.cc responses.cc server.cc stream_call.cc
          unary_call.cc
  PUBLIC parley_frontend_common
  PRIVATE parley_frontend_triton parley_proto gRPC::grpc++)
