# Only config/ uses protobuf, and none uses gRPC, so the rest can be linked into other hosts.
parley_layer(serving
  SOURCES carrier.cc dispatcher.cc repository.cc request_record.cc
          sequence_key.cc sequence_table.cc shared_memory.cc statistics.cc tensor.cc
          trace_files.cc trace_settings.cc tracer.cc upload.cc
  PUBLIC parley_base parley_chat parley_devices parley_json parley_media parley_voice absl::cord
         absl::flat_hash_map absl::inlined_vector
  PRIVATE rt)

add_subdirectory(batching)
add_subdirectory(chat)
add_subdirectory(config)
add_subdirectory(models/llm)
add_subdirectory(models/onnx)
add_subdirectory(models/speech)
add_subdirectory(models/synthesis)
add_subdirectory(models/voice)
add_subdirectory(triton)
