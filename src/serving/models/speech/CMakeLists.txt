# It sees the engine only through include/parley, and is handed the function that loads a model.
parley_layer(serving_speech
  SOURCES audio_input.cc headroom.cc kaldi_config.cc  speech_backends.cc
          speech_model.cc speech_sequence.cc
  PUBLIC parley_serving_triton)
