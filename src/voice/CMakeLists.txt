# It sees the other engines only through include/parley.
parley_layer(voice
  SOURCES conversation.cc dialogue.cc spoken_words.cc turn_taker.cc
  PUBLIC parley_base)
