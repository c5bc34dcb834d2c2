name: halyard
channels:
  - conda-forge
  - nodefaults
dependencies:
  - ucx=1.22
  - cuda-version=13
  - cuda-cudart # UCX's hooks for device memory load it.
  - cuda-cudart-dev_linux-64 # Only headers, for nvcc and the tests.
  - cuda-nvcc-dev_linux-64
  - cuda-nvcc-tools
  - cuda-nvtx-dev # Only headers.
  - dlpack=1
  - libboost-headers=1.91
  - openssl=3
  - spdlog=1.17
  - catch2=3
  - cli11=2
  - nlohmann_json=3
  - gxx_linux-64=12 # The oldest supported, so that an install links with any newer GCC.
  - cmake>=3.25
  - ninja
  - pkg-config
  - clang-tools=22
  - clang-22 # For the fuzzer, and the headers that clang-tidy needs.
  - compiler-rt22
  - shellcheck
  - patchelf
  - valgrind
