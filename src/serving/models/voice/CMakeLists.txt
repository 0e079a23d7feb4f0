# It sees the engines only through the two models that it joins.
parley_layer(serving_voice
  SOURCES dialogue.cc spoken_words.cc turn_taker.cc voice_model.cc voice_outputs.cc
          voice_request.cc voice_sequence.cc
  PUBLIC parley_serving_llm parley_serving_speech)
