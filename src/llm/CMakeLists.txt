add_subdirectory(runtime)
add_subdirectory(media)

parley_layer(llm
  SOURCES
    answer_text.cc call_control.cc call_queue.cc candidate_writer.cc conversation.cc decode.cc
    decode_options.cc drafter.cc engine.cc grammar_constraint.cc operations.cc prompt.cc
    reasoning.cc roles.cc sampler.cc score.cc session.cc tool_format.cc
  PUBLIC parley_base parley_llm_media parley_llm_runtime parley_text
  PRIVATE parley_json parley_transformer)
