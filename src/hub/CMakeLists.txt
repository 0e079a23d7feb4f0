parley_layer(hub
  SOURCES cache_files.cc checksums.cc download.cc environment.cc hub.cc repository.cc
          repository_cache.cc repository_client.cc repository_fetch.cc request.cc retries.cc
          source_hints.cc trust_store.cc unpack.cc
  PUBLIC parley_base parley_safetensors
  PRIVATE archive crypto curl ssl)

add_subdirectory(safetensors)
