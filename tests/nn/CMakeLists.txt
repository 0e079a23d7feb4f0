parley_test(nn SOURCES ops_test.cc projection_test.cc LINK parley_nn)
parley_avx2_test(nn "*")
