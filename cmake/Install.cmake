# The engines as one shared library, and what `cmake --install` copies. The client has its own rules.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Shared, so that a program which links it need not find Kaldi, oneDNN and the rest.
set(layers parley_chat parley_llm parley_models parley_recordings parley_speech parley_subtitles
  parley_synthesis)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
add_library(parley_engines SHARED ${objects})
add_library(Parley::Engines ALIAS parley_engines)
target_compile_features(parley_engines PUBLIC cxx_std_20)
target_include_directories(parley_engines PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_libraries(parley_engines
  PUBLIC absl::any_invocable absl::status absl::statusor Threads::Threads
  PRIVATE ${layers})
set(exports "${CMAKE_CURRENT_LIST_DIR}/engines.map")
# The worker pool outlives a dlclose, so its code must stay mapped.
target_link_options(parley_engines PRIVATE "LINKER:--version-script=${exports},-z,nodelete")
if(NOT PARLEY_SANITIZER) # whose functions are in the program
  target_link_options(parley_engines PRIVATE "LINKER:-z,defs")
endif()
set_target_properties(parley_engines PROPERTIES
  EXPORT_NAME Engines
  OUTPUT_NAME parley
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
  LINK_DEPENDS "${exports}")

# The installed files keep the build's run path. To change it, CMake would pad the build's with
# empty entries, and those make the loader look for libraries in the current folder.
set_target_properties(parley parley_engines triton_kaldi PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${CMAKE_BUILD_RPATH}")

add_custom_target(installed_files)
add_dependencies(installed_files grpcclient parley parley_engines triton_kaldi)

install(TARGETS parley COMPONENT Program)
install(FILES deploy/parley.service DESTINATION "${CMAKE_INSTALL_DATADIR}/parley" COMPONENT Program)
install(FILES "${PARLEY_SILERO}/LICENSE" RENAME LICENSE.silero-vad
  DESTINATION "${CMAKE_INSTALL_DATADIR}/parley" COMPONENT Program)
install(TARGETS triton_kaldi DESTINATION "${CMAKE_INSTALL_LIBDIR}/parley/backends/kaldi"
  COMPONENT TritonPlugin)

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/Parley")
install(TARGETS parley_engines EXPORT ParleyTargets COMPONENT Engines
  INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/ TYPE INCLUDE COMPONENT Engines)
install(EXPORT ParleyTargets NAMESPACE Parley:: DESTINATION "${package}" COMPONENT Engines)
write_basic_package_version_file(ParleyConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/ParleyConfig.cmake "${PROJECT_BINARY_DIR}/ParleyConfigVersion.cmake"
  DESTINATION "${package}" COMPONENT Engines)
