parley_layer(hub
  SOURCES cache_files.cc checksums.cc download.cc hub.cc repository.cc repository_cache.cc
          repository_client.cc repository_fetch.cc request.cc unpack.cc
  PUBLIC parley_base parley_safetensors
  PRIVATE archive crypto curl)

add_subdirectory(safetensors)
