# Neither this layer nor models/ uses gRPC or protobuf, so both can be linked into other hosts.
parley_layer(serving
  SOURCES quote.cc repository.cc request.cc sequence_key.cc sequence_table.cc statistics.cc
          tensor.cc validate.cc
  PUBLIC parley_base absl::flat_hash_map absl::inlined_vector)

add_subdirectory(models/speech)
add_subdirectory(config)
