parley_test(cli SOURCES chat_test.cc subtitles_test.cc text_test.cc LINK parley_cli)
parley_test(load SOURCES load_test.cc LINK parley_cli)
