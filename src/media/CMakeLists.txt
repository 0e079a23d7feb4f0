parley_layer(media
  SOURCES resampler.cc
  PUBLIC parley_base
  PRIVATE soxr)
