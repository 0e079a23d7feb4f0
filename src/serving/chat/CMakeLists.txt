# The JSON of sampling and answers, which OpenAI's API and Triton's tensors have in common.
parley_layer(serving_chat
  SOURCES answers.cc media_markers.cc sampling.cc
  PUBLIC parley_serving parley_json)
