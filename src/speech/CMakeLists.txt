parley_layer(speech
  SOURCES
    acoustic_stream.cc batch_scheduler.cc batch_worker.cc best_path.cc channel.cc endpoint.cc
    kaldi_recognizer.cc phrase_cache.cc speech_model.cc stream_pipeline.cc transcript_builder.cc
    features/cmvn.cc features/framer.cc features/ivector.cc features/ivector_kernels.cc
    features/spectrum.cc
    kaldi/acoustic_import.cc kaldi/descriptor.cc kaldi/feature_import.cc kaldi/graph_import.cc
    kaldi/graph_store.cc kaldi/guard.cc kaldi/ivector_import.cc kaldi/kaldi_features.cc
    kaldi/looped_network.cc kaldi/model_options.cc kaldi/model_spec.cc kaldi/option_file.cc
    kaldi/plan_import.cc kaldi/word_import.cc
    lattice/finisher.cc lattice/rescorer.cc
    network/plan.cc network/planned_network.cc network/schedule.cc
    search/booster.cc search/composed_graph.cc search/composition.cc search/decoder.cc
    search/frame_search.cc search/grammar.cc search/static_graph.cc search/trellis.cc
  PUBLIC parley_base parley_media parley_nn
  PRIVATE kaldi::kaldi parley_highway)
