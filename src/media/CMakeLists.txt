parley_layer(media
  SOURCES
    audio_reader.cc
    byte_source.cc
    demuxer.cc
    ffmpeg_decoder.cc
    image_decoder.cc
    image_reader.cc
    image_resizer.cc
    jpeg_decoder.cc
    open_header.cc
    pcm_stream.cc
    png_decoder.cc
    raw_decoder.cc
    resampler.cc
    wav_decoder.cc
    webp_decoder.cc
  PUBLIC parley_base
  PRIVATE avcodec avformat avutil jpeg png sndfile soxr swresample webp webpdemux)
