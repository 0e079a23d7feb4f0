parley_layer(media
  SOURCES
    audio_reader.cc
    byte_source.cc
    demuxer.cc
    ffmpeg_decoder.cc
    open_header.cc
    pcm_stream.cc
    raw_decoder.cc
    resampler.cc
    wav_decoder.cc
  PUBLIC parley_base
  PRIVATE avcodec avformat avutil sndfile soxr swresample)
