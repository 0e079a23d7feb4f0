# Installs the component ParleyClient. A target joins find_package(ParleyClient) with
#   install(TARGETS name EXPORT ParleyClientTargets COMPONENT ParleyClient)
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The generated headers include each other by bare name, so their folder is on the include path.
set(proto_include "${CMAKE_INSTALL_INCLUDEDIR}/parley/proto")
set(package "${CMAKE_INSTALL_LIBDIR}/cmake/ParleyClient")
get_target_property(generated parley_proto BINARY_DIR)

set_target_properties(parley_proto PROPERTIES EXPORT_NAME Proto)
install(TARGETS parley_client parley_proto EXPORT ParleyClientTargets COMPONENT ParleyClient
  INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}" "${proto_include}")
install(DIRECTORY include/ TYPE INCLUDE COMPONENT ParleyClient)
install(FILES "${generated}/grpc_service.pb.h" "${generated}/model_config.pb.h"
  DESTINATION "${proto_include}" COMPONENT ParleyClient)

install(EXPORT ParleyClientTargets NAMESPACE Parley:: DESTINATION "${package}"
  COMPONENT ParleyClient)
write_basic_package_version_file(ParleyClientConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/ParleyClientConfig.cmake ../proto/FindProtobufEitherWay.cmake
  "${CMAKE_CURRENT_BINARY_DIR}/ParleyClientConfigVersion.cmake"
  DESTINATION "${package}" COMPONENT ParleyClient)

# Relative to the .pc file, so that the prefix can be chosen at install time, or moved.
file(RELATIVE_PATH pc_to_include
  "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/parley-client.pc.in parley-client.pc @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/parley-client.pc"
  DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT ParleyClient)
