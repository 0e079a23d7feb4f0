parley_layer(recordings
  SOURCES audio.cc batch.cc recording_feed.cc transcription.cc
  PUBLIC parley_base parley_media)
