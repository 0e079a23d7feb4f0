find_package(OpenSSL REQUIRED)

parley_layer(frontend_common
  SOURCES api_keys.cc caller.cc deadline.cc models.cc requests.cc tls.cc
  PUBLIC parley_serving_config
  PRIVATE OpenSSL::Crypto)
