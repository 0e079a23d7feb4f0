find_package(OpenSSL REQUIRED)

parley_layer(frontend_common
  SOURCES api_keys.cc audio_sequence.cc caller.cc deadline.cc models.cc refusals.cc tls.cc
  PUBLIC parley_serving_config parley_serving_triton
  PRIVATE OpenSSL::Crypto)
