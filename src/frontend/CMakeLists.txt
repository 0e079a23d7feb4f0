# Each folder here declares the layer frontend_FOLDER, and the program links them all.
add_library(parley_frontends INTERFACE)
file(GLOB lists RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  get_filename_component(folder "${list}" DIRECTORY)
  add_subdirectory(${folder})
  target_link_libraries(parley_frontends INTERFACE parley_frontend_${folder})
endforeach()
