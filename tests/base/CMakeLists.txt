parley_test(base SOURCES files_test.cc worker_pool_test.cc LINK parley_base)
