# A project of its own, as yours would be. Parley's build includes it too.
cmake_minimum_required(VERSION 3.22)
project(ParleyClientExample LANGUAGES CXX)

if(NOT TARGET Parley::Client)
  find_package(ParleyClient CONFIG REQUIRED)
endif()

add_executable(client_example transcribe.cc)
target_link_libraries(client_example PRIVATE Parley::Client)

add_executable(client_talk_example talk.cc)
target_link_libraries(client_talk_example PRIVATE Parley::Client)
