# The target kaldi::kaldi. conda-forge's package ships no CMake files.
find_path(KALDI_INCLUDE_DIR base/kaldi-common.h PATH_SUFFIXES kaldi REQUIRED)

# Only the package's record has the version.
file(GLOB record "${KALDI_INCLUDE_DIR}/../../conda-meta/kaldi-[0-9]*.json")
set(KALDI_VERSION unknown)
if(record MATCHES "/kaldi-([0-9.]+)-[^/]*$")
  set(KALDI_VERSION "${CMAKE_MATCH_1}")
endif()

# kaldi-blas.h includes these two, which the package lacks and no installed header needs.
set(shims "${PROJECT_BINARY_DIR}/kaldi-shims")
file(CONFIGURE OUTPUT "${shims}/cblas.h" CONTENT "")
file(CONFIGURE OUTPUT "${shims}/lapacke.h" CONTENT "")

add_library(kaldi::kaldi INTERFACE IMPORTED)
target_include_directories(kaldi::kaldi INTERFACE "${KALDI_INCLUDE_DIR}" "${shims}")
target_compile_definitions(kaldi::kaldi INTERFACE OPENFST_VER=10804 HAVE_OPENBLAS)
foreach(part online2 rnnlm nnet3 ivector decoder lat lm fstext hmm feat transform gmm tree
             cudamatrix util matrix base)
  find_library(KALDI_${part}_LIBRARY kaldi-${part} REQUIRED)
  target_link_libraries(kaldi::kaldi INTERFACE "${KALDI_${part}_LIBRARY}")
endforeach()
# The lookahead and n-gram graph types register themselves when their libraries load.
target_link_libraries(kaldi::kaldi INTERFACE
  "-Wl,--push-state,--no-as-needed,-lfstlookahead,-lfstngram,--pop-state" fst :libopenblas.so.0)
