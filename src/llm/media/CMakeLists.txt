find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)

parley_layer(llm_media
  SOURCES media_cache.cc media_encoder.cc media_prompt.cc media_service.cc qwen2_audio.cc smolvlm.cc
          steps_queue.cc tiled_image.cc
  PUBLIC parley_llm_runtime parley_media parley_text parley_transformer
  PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto)
