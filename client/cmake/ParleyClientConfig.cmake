# find_package(ParleyClient) gives the target Parley::Client.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/FindProtobufEitherWay.cmake")
find_dependency(gRPC CONFIG)
include("${CMAKE_CURRENT_LIST_DIR}/ParleyClientTargets.cmake")
