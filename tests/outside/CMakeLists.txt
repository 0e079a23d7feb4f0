# A user's project. The tests copy it out of the checkout and build it against an installed Parley.
# Parley's own build includes it too, for the lint.
cmake_minimum_required(VERSION 3.25)
project(Outside LANGUAGES CXX)

if(NOT TARGET Parley::Engines)
  find_package(Parley 0.1 REQUIRED COMPONENTS Engines Client)
endif()

add_executable(here_and_there here_and_there.cc)
target_compile_options(here_and_there PRIVATE -O0)
target_link_libraries(here_and_there PRIVATE Parley::Engines Parley::Client)
