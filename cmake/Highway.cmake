# The target parley_highway. Kernels are built for the baseline, AVX2 and AVX-512 (or NEON), and
# the best is picked at run time. The other targets would only lengthen the build.
find_package(hwy CONFIG REQUIRED)
add_library(parley_highway INTERFACE)
target_link_libraries(parley_highway INTERFACE hwy::hwy)
set(unused HWY_SSSE3 HWY_SSE4 HWY_AVX3_DL HWY_AVX3_ZEN4 HWY_AVX3_SPR HWY_AVX10_2 HWY_ALL_SVE)
list(JOIN unused "|" unused)
target_compile_definitions(parley_highway INTERFACE "HWY_DISABLED_TARGETS=(${unused})")
