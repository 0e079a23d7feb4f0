# Triton's adapter, the only place that knows the tensors of speech, language and voice models. It
# needs neither gRPC nor protobuf, so the plug-in shares it with the gRPC and REST front ends.
parley_layer(serving_triton
  SOURCES classification.cc infer.cc instance_group.cc language_outputs.cc language_request.cc
          results.cc speech_outputs.cc speech_request.cc validate.cc voice_tensors.cc
          synthesis_tensors.cc
  PUBLIC parley_serving
  PRIVATE parley_serving_chat)
