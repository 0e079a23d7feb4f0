find_package(ICU REQUIRED COMPONENTS uc)

parley_layer(subtitles
  SOURCES breaks.cc csv.cc cues.cc subtitles.cc writer.cc
  PRIVATE parley_base ICU::uc)
