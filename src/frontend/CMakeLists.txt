add_subdirectory(common)
add_subdirectory(grpc)
add_subdirectory(http)
add_subdirectory(openai)
