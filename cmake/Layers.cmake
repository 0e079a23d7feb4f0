# parley_unity(TARGET)
#
# Compiles the sources of each folder together, a few at a time, since most of a file's time goes
# into the headers and templates that its neighbours use too. So a name in an unnamed namespace must
# be unique in its folder.
function(parley_unity target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC would take an included source for a header.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources EXCLUDE REGEX "(^|/)gpu/") # which may be compiled as CUDA
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(IS_PREFIX PROJECT_BINARY_DIR "${source}" is_generated)
    if(is_generated)
      continue()
    endif()
    # Highway's kernels include their own file again for each instruction set.
    file(STRINGS "${source}" is_kernel REGEX "foreach_target\\.h")
    if(NOT is_kernel)
      cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE name)
      cmake_path(GET name PARENT_PATH folder)
      string(MAKE_C_IDENTIFIER "in_${folder}" folder)
      math(EXPR group "(${${folder}} + 0) / 12")
      math(EXPR ${folder} "${${folder}} + 1")
      set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder}_${group})
    endif()
  endforeach()
endfunction()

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
  parley_unity(parley_${name})
endfunction()
