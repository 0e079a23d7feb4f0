# The Python package, in build/python. The binding sees only the public headers.
file(GLOB python_headers LIST_DIRECTORIES true "${PARLEY_ENV}/include/python3.*")
file(GLOB nanobind LIST_DIRECTORIES true "${PARLEY_ENV}/lib/python3.??/site-packages/nanobind")
set(package "${CMAKE_CURRENT_BINARY_DIR}/parley")

file(GLOB files CONFIGURE_DEPENDS parley/*.py parley/*.pyi parley/py.typed)
file(MAKE_DIRECTORY "${package}")
foreach(file IN LISTS files)
  get_filename_component(name "${file}" NAME)
  file(CREATE_LINK "${file}" "${package}/${name}" SYMBOLIC)
endforeach()

# parley_python_module(TARGET SUFFIX HEADERS [EXCLUDE_FROM_ALL]). nanobind's own CMake functions
# serve one Python in a build, and the wheel needs three.
function(parley_python_module target suffix headers)
  add_library(${target} SHARED ${ARGN} "${nanobind}/src/nb_combined.cpp"
    native/audio.cc native/generation.cc native/module.cc native/process.cc native/recognition.cc
    native/stream.cc native/synthesis.cc native/task.cc native/values.cc)
  target_include_directories(${target} SYSTEM PRIVATE
    "${headers}" "${nanobind}/include" "${nanobind}/ext/robin_map/include")
  target_compile_definitions(${target} PRIVATE NB_DOMAIN=parley PARLEY_VERSION="${PROJECT_VERSION}")
  target_compile_options(${target} PRIVATE -fvisibility=hidden -fno-strict-aliasing)
  target_link_libraries(${target} PRIVATE Parley::Engines absl::strings)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME _native PREFIX "" SUFFIX "${suffix}" NO_SONAME ON
    LIBRARY_OUTPUT_DIRECTORY "${package}")
endfunction()
set_source_files_properties("${nanobind}/src/nb_combined.cpp" PROPERTIES COMPILE_OPTIONS -w)

# nanobind can use the stable ABI from Python 3.12 on.
parley_python_module(python_abi3 .abi3.so "${python_headers}")
target_compile_definitions(python_abi3 PRIVATE Py_LIMITED_API=0x030C0000)

add_custom_target(wheel_files)
add_dependencies(wheel_files parley python_abi3)
foreach(minor 10 11)
  # `./dev wheel` links the headers there.
  parley_python_module(python_3${minor} .cpython-3${minor}-x86_64-linux-gnu.so
    "${CMAKE_CURRENT_BINARY_DIR}/python3.${minor}" EXCLUDE_FROM_ALL)
  set_target_properties(python_3${minor} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  add_dependencies(wheel_files python_3${minor})
endforeach()
