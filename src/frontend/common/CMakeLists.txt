find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)

parley_layer(frontend_common
  SOURCES api_keys.cc caller.cc deadline.cc json.cc models.cc requests.cc tls.cc
  PUBLIC parley_serving_config nlohmann_json::nlohmann_json
  PRIVATE OpenSSL::Crypto)
