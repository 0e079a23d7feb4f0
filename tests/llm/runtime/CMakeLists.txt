parley_test(llm_runtime
  SOURCES ../family_reference_test.cc checkpoint_test.cc scheduling_test.cc
  LINK parley_llm_runtime)
parley_avx2_test(llm_runtime "*Family*:*Random*")
