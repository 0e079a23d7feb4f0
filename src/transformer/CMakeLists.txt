find_package(nlohmann_json CONFIG REQUIRED)

parley_layer(transformer
  SOURCES audio_encoder.cc encoder.cc log_mel.cc logit_kernels.cc mel_spectrum.cc model_config.cc steps.cc team.cc
          weight_reader.cc
  PUBLIC parley_base parley_devices parley_nn
  PRIVATE parley_highway parley_safetensors nlohmann_json::nlohmann_json)
