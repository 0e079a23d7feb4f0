# Packs a finished build, and compiles nothing. Run it with `./dev package`, which sets the variables
# and holds each host package to the very build that Parley was linked with.
package:
  name: parley
  version: ${{ env.get("PARLEY_VERSION") }}

build:
  number: ${{ env.get("PARLEY_BUILD_NUMBER") }}
  script:
    env:
      PARLEY_BUILD: ${{ env.get("PARLEY_BUILD") }}
      PARLEY_ENV: ${{ env.get("PARLEY_ENV") }}
    content:
      - '"$PARLEY_ENV/bin/cmake" --install "$PARLEY_BUILD" --prefix "$PREFIX" --strip'
      - cp "$PARLEY_BUILD/../LICENSE" .
  dynamic_linking:
    # A library that is linked but not listed below stops the build.
    overlinking_behavior: error
    missing_dso_allowlist: [ld-linux*, libc.so*, libdl.so*, libm.so*, libpthread.so*, librt.so*]

requirements:
  # Each says which of its versions can stand in for it at run time.
  host:
    - ffmpeg
    - fmt
    - icu
    - kaldi
    - libabseil
    - libarchive
    - libcurl
    - libedit
    - libgcc
    - libgrpc
    - libhwy
    - libjpeg-turbo
    - libopenblas
    - libpng
    - libprotobuf
    - libstdcxx
    - libwebp-base
    - libzlib
    - onednn
    - onnxruntime-cpp
    - openfst
    - openssl
    - prometheus-cpp
    - simdjson
    - soxr
    - spdlog
  run:
    - __glibc >=2.28
    - libgcc >=14
    - libstdcxx >=14
    # The same flavours as in environment.yml.
    - ffmpeg * lgpl*
    - kaldi * cpu*
    - libarchive * lgpl*
    - libblas * *openblas
    - onednn * threadpool*
    - onnxruntime-cpp * *cpu

about:
  summary: A server for live speech recognition and language-model sessions
  license: Apache-2.0 AND MIT  # the second is Silero VAD's
  license_file: LICENSE
