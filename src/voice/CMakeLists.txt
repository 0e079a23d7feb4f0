# It sees the other engines only through include/parley.
parley_layer(voice
  SOURCES conversation.cc history.cc lookahead.cc reply.cc speakable.cc speaker.cc spoken_words.cc
          turn_taker.cc user_turn.cc
  PUBLIC parley_base)
