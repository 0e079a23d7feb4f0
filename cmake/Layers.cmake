# parley_layer(NAME SOURCES ... [PUBLIC ...] [PRIVATE ...])
#
# Declares the static library parley_NAME for the current folder of src/. Its headers are included
# as "folder/file.h", through an include root that holds a link to this folder alone. A target
# therefore sees only the layers that it links, and including any other is a build error.
function(parley_layer name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}/src" "${CMAKE_CURRENT_SOURCE_DIR}")
  set(root "${PROJECT_BINARY_DIR}/layers/${name}")
  get_filename_component(parent "${root}/${folder}" DIRECTORY)
  file(MAKE_DIRECTORY "${parent}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${root}/${folder}" SYMBOLIC)

  add_library(parley_${name} STATIC ${ARG_SOURCES})
  target_include_directories(parley_${name} PUBLIC "${root}" "${PROJECT_SOURCE_DIR}/include")
  target_link_libraries(parley_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  target_precompile_headers(parley_${name} REUSE_FROM parley_headers)
endfunction()
