# It sees the other engines only through include/parley.
parley_layer(voice
  SOURCES chat_session.cc conversation.cc spoken_words.cc turn_taker.cc
  PUBLIC parley_base)
