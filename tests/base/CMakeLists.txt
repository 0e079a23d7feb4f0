parley_test(base SOURCES derived_file_test.cc files_test.cc worker_pool_test.cc LINK parley_base)
