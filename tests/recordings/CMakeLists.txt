parley_test(recordings SOURCES audio_test.cc batch_test.cc LINK parley_recordings parley_subtitles)
