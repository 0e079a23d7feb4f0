parley_test(conformer
  SOURCES ../speech/fixtures.cc loading_test.cc reference_test.cc search_test.cc stream_test.cc
  LINK parley_speech parley_text parley_transformer)
parley_avx2_test(conformer "*/Spans.*:*/Chunks.*")
