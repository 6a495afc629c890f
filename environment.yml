# Everything that builds, tests and lints Plimsoll. `make` creates it in .env/.
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - gxx=14
  - binutils=2.46
  - cmake=4.4
  - ninja=1.13
  - pkg-config=0.29
  # Libraries
  - libhwy=1.4.0
  - liburing=2.14
  - pcre2=10.47
  - libutf8proc=2.11.3
  - nlohmann_json=3.12.0
  - simdjson=4.6.11
  - cli11=2.7.2
  - fmt=12.2.0
  - libcurl=8.23
  - openssl=3
  - libboost-headers=1.91
  - libedit=3.1
  - xxhash=0.8
  - libhwloc=2.13 # as Open MPI asks
  - cmark-gfm=0.29
  - libvulkan-headers=1.4
  - shaderc=2026.3
  - openmpi=5.0
  # The Python module
  - nanobind=2.12
  - scikit-build-core=1.1
  - pip
  - wheel
  - auditwheel=6.6
  - patchelf
  # Tests
  - gtest=1.17.0
  - rapidcheck=2023.4.13
  - benchmark=1.9.5
  - python=3.12
  - numpy=2.5
  - pytest=8.4
  - openai=2.29
  - anthropic=1.4
  - ollama-python=0.6
  - jsonschema=4.26
  - libvulkan-loader=1.4
  - mesa-lavapipe=26.2
  - vulkan-validation-layers=1.4
  # Linters
  - clang-format=22.1
  - clang-tools=22.1
  - clang-22=22.1 # also builds with the sanitizers
  - ruff=0.16
  - mypy=1.20
