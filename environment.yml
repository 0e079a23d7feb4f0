name: parley
channels: [conda-forge, nodefaults]
dependencies:
  # Toolchain
  - gxx_linux-64=14.4
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - mold=2.40
  - rust=1.96
  - python=3.12
  - pip
  - clang-tools=22.1
  - clang-22=22.1  # clang-tidy needs its built-in headers
  - shellcheck=0.11
  # Models and maths
  - kaldi=5.5.1172=cpu*
  - onednn=3.13.*=threadpool*  # starts no threads of its own
  - libhwy=1.4
  - onnxruntime-cpp=1.24.*=*cpu
  # Network
  - libgrpc=1.83
  - libprotobuf=7.35
  - libboost-headers=1.91
  - prometheus-cpp=1.3
  - libcurl=8
  - openssl=3
  - zlib=1.3
  # Media
  - ffmpeg=9.0.*=lgpl*
  - soxr=0.1.3
  - libjpeg-turbo=3
  - libpng=1.6
  - libwebp-base=1
  # Utilities
  - nlohmann_json=3.12
  - simdjson=4.6
  - cli11=2.7
  - spdlog=1.17
  - libarchive=3.8.*=lgpl*
  - indicators=2.3
  - icu=78
  - libedit=3.1
  - nanobind=2.12
  # Tests
  - gtest=1.17  # rapidcheck holds it at this version
  - rapidcheck=2023.4.13
  - pkgconf=2.5  # pkg-config stalls on gRPC's dependencies
