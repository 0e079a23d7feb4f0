parley_test(base
  SOURCES container_test.cc derived_file_test.cc files_test.cc memory_budget_test.cc
          worker_pool_test.cc
  LINK parley_base)
