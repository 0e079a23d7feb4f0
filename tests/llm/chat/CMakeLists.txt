find_package(nlohmann_json CONFIG REQUIRED)
parley_test(llm_chat_reference
  SOURCES chat_reference_test.cc
  LINK parley_llm parley_text nlohmann_json::nlohmann_json)
