# find_package(Parley) gives the target Parley::Engines. With COMPONENTS Client it also gives
# Parley::Client, which needs gRPC.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 14)
  set(Parley_FOUND FALSE)
  set(Parley_NOT_FOUND_MESSAGE "Parley needs GCC 14 or later, such as conda-forge's gxx.")
  return()
endif()

include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(absl CONFIG)
include("${CMAKE_CURRENT_LIST_DIR}/ParleyTargets.cmake")

# The engines' other libraries lie beside Abseil's. A linker with a sysroot, such as conda's, does
# not find them by the run path.
set_property(TARGET Parley::Engines APPEND PROPERTY
  INTERFACE_LINK_OPTIONS "LINKER:-rpath-link,$<TARGET_FILE_DIR:absl::status>")

set(Parley_Engines_FOUND TRUE)
if("Client" IN_LIST Parley_FIND_COMPONENTS)
  find_package(ParleyClient CONFIG PATHS "${CMAKE_CURRENT_LIST_DIR}/.." NO_DEFAULT_PATH)
  set(Parley_Client_FOUND ${ParleyClient_FOUND})
endif()

foreach(_parley_part IN LISTS Parley_FIND_COMPONENTS)
  if(Parley_FIND_REQUIRED_${_parley_part} AND NOT Parley_${_parley_part}_FOUND)
    set(Parley_FOUND FALSE)
    set(Parley_NOT_FOUND_MESSAGE "No component ${_parley_part}. Parley has Engines and Client.")
  endif()
endforeach()
