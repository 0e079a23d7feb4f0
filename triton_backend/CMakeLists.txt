find_package(nlohmann_json CONFIG REQUIRED)

# As with a layer of src/, the include root holds a link to this folder alone.
set(root "${PROJECT_BINARY_DIR}/layers/triton_backend")
file(MAKE_DIRECTORY "${root}")
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${root}/triton_backend" SYMBOLIC)
add_library(parley_triton_abi INTERFACE)
target_include_directories(parley_triton_abi INTERFACE "${root}")

# parley_triton_backend(NAME SOURCE...): the target triton_NAME, in Triton's folder layout.
function(parley_triton_backend name)
  set(exports "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map")
  add_library(triton_${name} SHARED ${ARGN})
  target_link_libraries(triton_${name} PRIVATE parley_triton_abi)
  target_link_options(triton_${name} PRIVATE "LINKER:--version-script=${exports}")
  set_target_properties(triton_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/backends/${name}"
    LINK_DEPENDS "${exports}")
endfunction()

# All but the engine, for which the tests have a stand-in.
add_library(parley_triton_shell OBJECT
  config.cc dispatcher.cc entry_points.cc errors.cc exchange.cc load_model.cc read_request.cc)
target_precompile_headers(parley_triton_shell REUSE_FROM parley_headers)
target_link_libraries(parley_triton_shell
  PUBLIC parley_triton_abi parley_serving_speech absl::flat_hash_set absl::node_hash_map
  PRIVATE nlohmann_json::nlohmann_json)

parley_triton_backend(kaldi engine.cc)
target_link_libraries(triton_kaldi PRIVATE parley_triton_shell parley_speech)
# The worker pool and the timer outlive Triton's dlclose, so their code must stay mapped.
target_link_options(triton_kaldi PRIVATE "LINKER:-z,nodelete")
