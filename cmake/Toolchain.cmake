# Builds with the compiler and libraries of the conda environment, without activating it.
if(NOT PARLEY_ENV)
  if(NOT DEFINED ENV{PARLEY_ENV})
    message(FATAL_ERROR "Set PARLEY_ENV to an environment made from environment.yml, or use ./dev")
  endif()
  set(PARLEY_ENV "$ENV{PARLEY_ENV}" CACHE PATH "The conda environment to build against")
endif()
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES PARLEY_ENV PARLEY_SANITIZER)

set(CMAKE_CXX_COMPILER "${PARLEY_ENV}/bin/${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu-g++")
set(CMAKE_C_COMPILER "${PARLEY_ENV}/bin/${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu-gcc")
set(CMAKE_CXX_COMPILER_LAUNCHER
    "${PARLEY_ENV}/bin/ccache" "base_dir=${CMAKE_SOURCE_DIR}" hash_dir=false
    sloppiness=pch_defines,time_macros,include_file_mtime,include_file_ctime)
if(PARLEY_SANITIZER)
  set(CMAKE_CXX_COMPILER "${PARLEY_ENV}/bin/clang++-22")
  set(CMAKE_CXX_COMPILER_TARGET "${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu")
  list(APPEND CMAKE_CXX_COMPILER_LAUNCHER depend_mode=true)
endif()
set(CMAKE_PREFIX_PATH "${PARLEY_ENV}")
set(CMAKE_BUILD_RPATH "${PARLEY_ENV}/lib")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-B${PARLEY_ENV}/bin -fuse-ld=mold -L${PARLEY_ENV}/lib")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "${CMAKE_EXE_LINKER_FLAGS_INIT}")
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES "${PARLEY_ENV}/include")
