parley_test(serving
  SOURCES admission_test.cc batching_test.cc file_queue_test.cc llm_model_test.cc repository_test.cc
          sequence_clients_test.cc sequence_table_test.cc speech_model_test.cc threads_test.cc
  LINK parley_serving_batching parley_serving_llm parley_serving_speech)
