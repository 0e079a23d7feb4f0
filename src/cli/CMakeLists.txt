find_package(CLI11 CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(indicators CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(onnxruntime CONFIG REQUIRED)

set(commit "${CMAKE_CURRENT_BINARY_DIR}/commit.cc")
add_custom_command(OUTPUT "${commit}"
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" "-DOUTPUT=${commit}"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/Commit.cmake"
  DEPFILE "${commit}.d"
  COMMENT "Noting the commit"
  VERBATIM)
# A target of its own, so that the commands see none of these libraries' headers.
parley_layer(build_report
  SOURCES build_report.cc "${commit}"
  PRIVATE parley_nn absl::strings avutil onnxruntime::onnxruntime)
target_compile_definitions(parley_build_report PRIVATE
  PARLEY_VERSION="${PROJECT_VERSION}"
  PARLEY_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
  PARLEY_GRPC_VERSION="${gRPC_VERSION}"
  PARLEY_KALDI_VERSION="${KALDI_VERSION}")

parley_layer(cli
  SOURCES
    command_line.cc
    bench/bench.cc bench/language_load.cc bench/latency_histogram.cc bench/load_report.cc
    bench/load_run.cc bench/load_search.cc bench/load_stream.cc
    chat/chat.cc chat/chat_loop.cc chat/conversation.cc chat/line_reader.cc
    common/command.cc common/engine_flags.cc common/fetch.cc common/inputs.cc
    common/language_flags.cc common/list_file.cc common/progress.cc common/raw_audio_flags.cc
    common/references.cc common/server_flags.cc common/terminal_text.cc common/timings.cc
    common/sound_file.cc common/word_errors.cc
    models/models.cc
    pull/pull.cc
    serve/serve.cc serve/serve_flags.cc serve/serve_models.cc serve/serve_network.cc
    speak/speak.cc
    talk/talk.cc talk/voice_link.cc
    transcribe/json_document.cc transcribe/output_folder.cc
    transcribe/output_formats.cc transcribe/phrase_files.cc transcribe/remote_recognizer.cc
    transcribe/reporter.cc transcribe/spool.cc transcribe/transcribe.cc
    transcribe/transcribe_flags.cc
  PUBLIC parley_base parley_client parley_media parley_recordings parley_subtitles
  PRIVATE
    $<LINK_ONLY:parley_build_report>
    parley_frontends
    parley_models
    parley_serving_config
    parley_serving_llm
    parley_serving_onnx
    parley_serving_speech
    parley_serving_synthesis
    parley_serving_voice
    parley_speech
    parley_synthesis
    absl::cord
    CLI11::CLI11
    edit
    ICU::uc
    indicators::indicators
    nlohmann_json::nlohmann_json)
# CLI11 is slow to optimize. But the linker may take this file's copies of std::string's functions for
# the whole process, libraries included, so it cannot be -O0.
set_source_files_properties(command_line.cc PROPERTIES
  COMPILE_OPTIONS -O1
  SKIP_PRECOMPILE_HEADERS ON)

find_package(OpenSSL REQUIRED)
add_executable(parley main.cc)
target_link_libraries(parley PRIVATE parley_cli OpenSSL::Crypto)
