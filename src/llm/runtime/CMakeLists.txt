parley_layer(llm_runtime
  SOURCES architecture.cc forward_pass.cc model_weights.cc page_cache.cc rotary.cc runtime.cc
          slice_planner.cc
          families/gemma3.cc families/llama.cc families/qwen2.cc families/qwen3.cc
  PUBLIC parley_base
  PRIVATE parley_transformer)
