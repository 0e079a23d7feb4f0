find_package(nlohmann_json CONFIG REQUIRED)

parley_layer(json
  SOURCES json.cc text.cc
  PUBLIC parley_base nlohmann_json::nlohmann_json)
