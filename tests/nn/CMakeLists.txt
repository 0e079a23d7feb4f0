parley_test(nn SOURCES cross_attention_test.cc ops_test.cc paged_attention_test.cc projection_test.cc
  LINK parley_nn)
parley_avx2_test(nn "*")
