add_executable(recognize_example recognize.cc)
target_link_libraries(recognize_example PRIVATE Parley::Engines)

add_executable(converse_example converse.cc)
target_link_libraries(converse_example PRIVATE Parley::Engines)

add_executable(route_call_example route_call.cc)
target_link_libraries(route_call_example PRIVATE Parley::Engines)
