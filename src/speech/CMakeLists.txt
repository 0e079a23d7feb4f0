find_package(ICU REQUIRED COMPONENTS uc)

parley_layer(speech
  SOURCES
    acoustic_stream.cc batch_scheduler.cc batch_worker.cc best_path.cc channel.cc chunk_queue.cc
    device_search.cc endpoint.cc kaldi_recognizer.cc load.cc phrase_cache.cc second_pass.cc speech_model.cc
    stream_options.cc stream_pipeline.cc transcript_builder.cc
    features/cmvn.cc features/framer.cc features/ivector.cc features/ivector_kernels.cc
    features/spectrum.cc
    kaldi/acoustic_import.cc kaldi/descriptor.cc kaldi/feature_import.cc kaldi/graph_import.cc
    kaldi/graph_store.cc kaldi/guard.cc kaldi/ivector_import.cc kaldi/kaldi_features.cc
    kaldi/looped_network.cc kaldi/model_options.cc kaldi/model_spec.cc kaldi/option_file.cc
    kaldi/plan_import.cc kaldi/word_import.cc
    lattice/finisher.cc lattice/rescorer.cc
    search/composed_graph.cc search/composition.cc search/expansion.cc search/grammar.cc
    whisper/alignment.cc whisper/cutter.cc whisper/decoder.cc whisper/loudness.cc whisper/model.cc
    whisper/results.cc whisper/scheduler.cc whisper/search.cc whisper/stream.cc
    whisper/token_rules.cc whisper/tokens.cc whisper/whisper_recognizer.cc whisper/window.cc
    whisper/words.cc
  PUBLIC parley_base parley_media parley_nn
  PRIVATE ICU::uc kaldi::kaldi parley_highway parley_text parley_transformer)
parley_add_network_and_search(parley_speech)
