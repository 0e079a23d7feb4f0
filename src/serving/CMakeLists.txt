# Only config/ uses protobuf, and none uses gRPC, so the rest can be linked into other hosts.
parley_layer(serving
  SOURCES classification.cc dispatcher.cc json.cc placement.cc quote.cc repository.cc request.cc
          sequence_key.cc sequence_table.cc shared_memory.cc statistics.cc tensor.cc
          trace_files.cc trace_settings.cc tracer.cc upload.cc validate.cc
  PUBLIC parley_base parley_devices parley_json absl::flat_hash_map absl::inlined_vector
  PRIVATE rt)

add_subdirectory(batching)
add_subdirectory(models/llm)
add_subdirectory(models/onnx)
add_subdirectory(models/speech)
add_subdirectory(models/voice)
add_subdirectory(config)
