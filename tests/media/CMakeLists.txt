parley_test(media
  SOURCES audio_reader_test.cc container_test.cc encoding_check_test.cc image_reader_test.cc
    mixer_test.cc pcm_stream_test.cc probe_test.cc resampler_test.cc
  LINK parley_media jpeg z)
