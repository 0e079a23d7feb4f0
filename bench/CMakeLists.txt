parley_triton_backend(identity identity_backend.cc)

add_executable(protocol_load protocol_load.cc)
target_link_libraries(protocol_load PRIVATE Parley::Client)

find_package(nlohmann_json CONFIG REQUIRED)
add_executable(llm_driver llm/driver.cc)
target_link_libraries(llm_driver PRIVATE parley_llm parley_llm_runtime nlohmann_json::nlohmann_json)

add_executable(library_driver library/driver.cc)
target_link_libraries(library_driver PRIVATE Parley::Engines)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_executable(machine_limits llm/limits.cc)
  target_link_libraries(machine_limits PRIVATE Threads::Threads)
endif()
