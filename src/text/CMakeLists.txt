file(GLOB bridge_sources CONFIGURE_DEPENDS bridge/Cargo.* bridge/src/*.rs)
set(bridge "${CMAKE_CURRENT_BINARY_DIR}/libparley_text_bridge.a")
set(cargo "${PROJECT_SOURCE_DIR}/scripts/cargo.sh")
add_custom_command(OUTPUT "${bridge}"
  COMMAND "${CMAKE_COMMAND}" -E env "PARLEY_ENV=${PARLEY_ENV}" "${cargo}" build "${bridge}"
  DEPENDS ${bridge_sources} "${cargo}"
  COMMENT "Building the Rust bridge"
  USES_TERMINAL VERBATIM)
add_custom_target(parley_text_bridge DEPENDS "${bridge}")
# An imported library, so that only linking waits for Cargo.
add_library(parley::text_bridge STATIC IMPORTED GLOBAL)
set_target_properties(parley::text_bridge PROPERTIES IMPORTED_LOCATION "${bridge}"
  INTERFACE_LINK_LIBRARIES "Threads::Threads;${CMAKE_DL_LIBS}"
  INTERFACE_LINK_OPTIONS "LINKER:--exclude-libs,libparley_text_bridge.a")
add_dependencies(parley::text_bridge parley_text_bridge)

parley_layer(text
  SOURCES chat_template.cc grammar.cc tokenizer.cc
  PUBLIC parley_base
  PRIVATE parley::text_bridge)
