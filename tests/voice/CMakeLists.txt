parley_test(voice
  SOURCES history_test.cc speaking_test.cc text_test.cc turns_test.cc
  LINK parley_llm parley_serving_speech parley_serving_voice)
