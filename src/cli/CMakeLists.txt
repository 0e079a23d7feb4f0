find_package(CLI11 CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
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
# Apart, so that the commands see none of these libraries' headers.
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
    audio_feed.cc
    bench.cc
    chat.cc
    chat_loop.cc
    command.cc
    command_line.cc
    conversation.cc
    engine_flags.cc
    fetch.cc
    file_batch.cc
    inputs.cc
    json_document.cc
    language_flags.cc
    language_load.cc
    latencies.cc
    line_reader.cc
    list_file.cc
    load_report.cc
    load_run.cc
    load_search.cc
    load_stream.cc
    models.cc
    output_folder.cc
    output_formats.cc
    phrase_files.cc
    port_flags.cc
    progress.cc
    pull.cc
    raw_audio_flags.cc
    references.cc
    remote_recognizer.cc
    reporter.cc
    serve.cc
    serve_flags.cc
    serve_models.cc
    serve_network.cc
    server_flags.cc
    spool.cc
    talk.cc
    terminal_text.cc
    timings.cc
    transcribe.cc
    transcribe_flags.cc
    voice_link.cc
    word_errors.cc
  PUBLIC parley_base parley_client parley_media parley_subtitles
  PRIVATE
    $<LINK_ONLY:parley_build_report>
    parley_frontend_console
    parley_frontend_grpc
    parley_frontend_kserve
    parley_frontend_metrics
    parley_frontend_openai
    parley_frontend_openai_text
    parley_frontend_vosk
    parley_frontend_wyoming
    parley_hub
    parley_llm
    parley_serving_config
    parley_serving_llm
    parley_serving_onnx
    parley_serving_speech
    parley_serving_voice
    parley_speech
    absl::cord
    CLI11::CLI11
    edit
    icuuc
    indicators::indicators
    nlohmann_json::nlohmann_json)
# Parsing happens once, and optimizing CLI11 would triple this file's compile time.
set_source_files_properties(command_line.cc PROPERTIES
  COMPILE_OPTIONS -O0
  SKIP_PRECOMPILE_HEADERS ON)

find_package(OpenSSL REQUIRED)
add_executable(parley main.cc)
target_link_libraries(parley PRIVATE parley_cli OpenSSL::Crypto)
