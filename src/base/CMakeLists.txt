find_package(ICU REQUIRED COMPONENTS uc)

parley_layer(base
  SOURCES cache_dir.cc callbacks.cc checksum.cc clock.cc container.cc derived_file.cc files.cc
          language.cc log.cc memory_budget.cc pending_file.cc quote.cc text_lines.cc utf8.cc
          worker_pool.cc
  PUBLIC absl::any_invocable absl::cord absl::status absl::statusor absl::strings absl::str_format
         absl::synchronization Threads::Threads
  PRIVATE absl::crc32c ICU::uc spdlog::spdlog)
