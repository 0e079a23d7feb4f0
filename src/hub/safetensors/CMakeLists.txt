find_package(nlohmann_json CONFIG REQUIRED)

# Apart from the downloads, so that an engine links no network library.
parley_layer(safetensors
  SOURCES checkpoint.cc
  PUBLIC parley_base
  PRIVATE nlohmann_json::nlohmann_json)
