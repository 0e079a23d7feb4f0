# It sees the engine only through include/parley, and is handed the function that loads a model.
parley_layer(serving_speech
  SOURCES audio_input.cc calibration.cc file_queue.cc headroom.cc kaldi_config.cc live_stream.cc pace.cc
          speech_backends.cc speech_model.cc speech_sequence.cc stream_cost.cc
  PUBLIC parley_serving_triton)

# It alone needs the engines, which the tests of this layer do not link.
set_source_files_properties(speech_backends.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(calibration.cc PROPERTIES
  COMPILE_DEFINITIONS "PARLEY_SAMPLE=\"${PROJECT_SOURCE_DIR}/examples/sample.flac\""
  SKIP_PRECOMPILE_HEADERS ON)
