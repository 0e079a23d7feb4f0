parley_layer(media
  SOURCES
    audio_reader.cc
    audio_writer.cc
    byte_source.cc
    demuxer.cc
    encoding_check.cc
    ffmpeg_decoder.cc
    file_part.cc
    image_decoder.cc
    image_reader.cc
    image_resizer.cc
    jpeg_decoder.cc
    mixer.cc
    pcm.cc
    pcm_decoder.cc
    pcm_stream.cc
    png_decoder.cc
    probe.cc
    resampler.cc
    timeline.cc
    track_choice.cc
    unsized_header.cc
    wav_header.cc
    webp_decoder.cc
  PUBLIC parley_base
  PRIVATE avcodec avformat avutil jpeg png soxr swresample webp webpdemux)
