find_package(nlohmann_json CONFIG REQUIRED)

parley_layer(llm_runtime
  SOURCES architecture.cc forward_pass.cc model_config.cc model_weights.cc page_cache.cc rotary.cc
          runtime.cc slice_planner.cc team.cc
          families/gemma3.cc families/llama.cc families/qwen2.cc families/qwen3.cc
  PUBLIC parley_base
  PRIVATE parley_nn parley_safetensors nlohmann_json::nlohmann_json)
