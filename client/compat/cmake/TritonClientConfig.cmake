# Gives Parley::GrpcClient the names that builds written for Triton's client use.
include(CMakeFindDependencyMacro)
find_dependency(ParleyClient CONFIG PATHS "${CMAKE_CURRENT_LIST_DIR}/../ParleyClient" NO_DEFAULT_PATH)

foreach(_parley_name grpcclient grpcclient_static shm_utils_static)
  if(NOT TARGET TritonClient::${_parley_name})
    add_library(TritonClient::${_parley_name} INTERFACE IMPORTED)
    target_link_libraries(TritonClient::${_parley_name} INTERFACE Parley::GrpcClient)
  endif()
endforeach()
