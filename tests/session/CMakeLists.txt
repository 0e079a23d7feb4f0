find_package(nlohmann_json CONFIG REQUIRED)

parley_test(session
  SOURCES answers_test.cc calls_test.cc real_runtime_test.cc reasoning_test.cc roles_test.cc
          sampler_test.cc threads_test.cc
  LINK parley_llm nlohmann_json::nlohmann_json)
parley_avx2_test(session "Sampler.*")
