parley_triton_backend(identity identity_backend.cc)

add_executable(protocol_load protocol_load.cc)
target_link_libraries(protocol_load PRIVATE Parley::Client)
