find_package(nlohmann_json CONFIG REQUIRED)
parley_test(llm_media
  SOURCES reference_test.cc session_test.cc
  LINK parley_llm nlohmann_json::nlohmann_json z)
