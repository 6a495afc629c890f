# rattler-build build --recipe packaging/conda --channel conda-forge
package:
  name: plimsoll
  version: 0.1.0

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script:
    - >-
      cmake -S . -B build -G Ninja $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$PREFIX"
      -DCMAKE_INSTALL_LIBDIR=lib -DPLIMSOLL_TESTS=OFF -DPLIMSOLL_BUNDLE=OFF
    - cmake --build build -j "$CPU_COUNT"
    - cmake --install build

requirements:
  build:
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake
    - ninja
    - pkg-config
    - shaderc
  host:
    - cli11 2.7.*
    - cmark-gfm 0.29.*
    - fmt 12.*
    - libboost-headers 1.91.*
    - libcurl 8.*
    - libedit 3.1.*
    - libhwloc 2.*
    - libhwy 1.4.*
    - liburing 2.*
    - libutf8proc 2.11.*
    - libvulkan-headers 1.4.*
    - nlohmann_json 3.12.*
    - openssl 3.*
    - pcre2 10.*
    - simdjson 4.6.*
    - xxhash 0.8.*

tests:
  - requirements:
      run:
        - ${{ compiler('cxx') }}
        - cmake
        - ninja
    script:
      - plimsoll --version
      - cmake -S "$PREFIX/share/doc/plimsoll/examples" -B examples -G Ninja -DCMAKE_PREFIX_PATH="$PREFIX"
      - cmake --build examples

about:
  summary: Runs language models inside a memory limit that it never crosses
  license: MIT
  license_file: LICENSE
