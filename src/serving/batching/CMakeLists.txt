parley_layer(serving_batching
  SOURCES batch_runner.cc batched_model.cc dynamic_batcher.cc stateful_sequence.cc
  PUBLIC parley_serving)
