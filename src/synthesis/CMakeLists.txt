find_package(ICU REQUIRED COMPONENTS uc)

parley_layer(synthesis
  SOURCES clauses.cc espeak.cc graph_split.cc network.cc phonemizer.cc phrases.cc synthesizer.cc
          voice_config.cc
  PUBLIC parley_base
  PRIVATE parley_json parley_media parley_onnx parley_onnx_graph ICU::uc)
