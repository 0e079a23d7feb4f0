parley_test(speech
  SOURCES
    fixtures.cc kaldi_tools.cc
    driver_test.cc features_test.cc gpu_test.cc invariance_test.cc loading_test.cc network_test.cc
    noise_test.cc options_test.cc phrases_test.cc results_test.cc scheduling_test.cc search_test.cc
    second_pass_test.cc span_test.cc threads_test.cc turn_stream_test.cc vad_test.cc
    whisper/parts_test.cc whisper/reference_test.cc whisper/stream_test.cc
  LINK parley_onnx parley_speech parley_text parley_transformer
  SEPARATE "OnGpu.TheRealModelGivesTheCpusWords:Search.DiffersFromKaldiInFewWordsAtTheModelsBeams")
parley_avx2_test(speech "Features.*:*/Networks.*:*/WhisperNumbers.*/1")
set_source_files_properties(vad_test.cc PROPERTIES COMPILE_DEFINITIONS "PARLEY_SILERO=\"${PARLEY_SILERO}\"")
