# The GPU path, and the option that compiles it for CUDA. These sources need only the standard
# library, so gpu_check/ builds them alone too.
option(PARLEY_CUDA "Compile the GPU path for CUDA, and not only for CPU threads" OFF)

if(PARLEY_CUDA)
  if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
  endif()
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_FLAGS_RELEASE "-O2")
  enable_language(CUDA)
  find_package(CUDAToolkit 12.9 REQUIRED)
  get_filename_component(cublas_folder "${CUDA_cublas_LIBRARY}" DIRECTORY)
  list(APPEND CMAKE_BUILD_RPATH "${cublas_folder}")
  set(flags --extended-lambda --expt-relaxed-constexpr -lineinfo -Werror=all-warnings
            "-Xcompiler=-Wall$<COMMA>-Wextra$<COMMA>-Wno-missing-field-initializers")
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
endif()

# parley_portable_sources(TARGET FOLDER SOURCES ... KERNELS ...), with FOLDER in src/.
function(parley_portable_sources target folder)
  cmake_parse_arguments(ARG "" "" "SOURCES;KERNELS" ${ARGN})
  get_filename_component(folder "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../src/${folder}" ABSOLUTE)
  list(TRANSFORM ARG_SOURCES PREPEND "${folder}/")
  list(TRANSFORM ARG_KERNELS PREPEND "${folder}/")
  target_sources(${target} PRIVATE ${ARG_SOURCES} ${ARG_KERNELS})
  if(PARLEY_CUDA)
    set_source_files_properties(${ARG_KERNELS} PROPERTIES LANGUAGE CUDA SKIP_PRECOMPILE_HEADERS ON)
  endif()
endfunction()

function(parley_add_gpu_device target)
  parley_portable_sources(${target} nn
    SOURCES gpu/emulator.cc gpu/emulator_threads.cc gpu/gpu_device.cc gpu/stream_context.cc tiled_matrix.cc
    KERNELS gpu/attention_ops.cc gpu/network_ops.cc gpu/projection_ops.cc gpu/sampling.cc
            gpu/sequence_ops.cc)
  target_link_libraries(${target} PRIVATE Threads::Threads rt)
  if(PARLEY_CUDA)
    parley_portable_sources(${target} nn KERNELS gpu/cuda.cu)
    target_link_libraries(${target} PRIVATE $<LINK_ONLY:CUDA::cublas> $<LINK_ONLY:CUDA::cudart_static>)
  else()
    parley_portable_sources(${target} nn SOURCES gpu/no_cuda.cc)
  endif()
endfunction()

function(parley_add_network_and_search target)
  parley_portable_sources(${target} speech/kaldi
    SOURCES network/plan.cc network/planned_network.cc network/schedule.cc ../boost/booster.cc
            search/decoder.cc search/frame_search.cc search/gpu/batch_search.cc
            search/static_graph.cc search/trellis.cc
    KERNELS search/gpu/prune_kernel.cc search/gpu/search_kernel.cc)
endfunction()
