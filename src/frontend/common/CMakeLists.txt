find_package(nlohmann_json CONFIG REQUIRED)

parley_layer(frontend_common
  SOURCES caller.cc json.cc models.cc requests.cc
  PUBLIC parley_serving_config nlohmann_json::nlohmann_json)
