# `make fuzz` runs each corpus under libFuzzer, with the address and undefined-behaviour sanitizers.
FUZZ_SECONDS ?= 600
FUZZ_FLAGS = -O1 -gline-tables-only -w -D_GLIBCXX_ASSERTIONS -fno-sanitize-recover=all \
  -fsanitize=fuzzer-no-link,address,undefined

.PHONY: fuzz

fuzz: build/fuzz/build.ninja build/test-models/.created
	cmake --build build/fuzz -j $(JOBS) --target fuzzers
	python tools/fuzz.py build/fuzz build/test-models --seconds $(FUZZ_SECONDS) $(CORPORA)

build/fuzz/build.ninja: | build/build.ninja
	cmake -S . -B build/fuzz -G Ninja -DPLIMSOLL_FUZZ=ON -DCMAKE_PREFIX_PATH="$(TOOLCHAIN)" \
	  -DCMAKE_CXX_COMPILER="$(TOOLCHAIN)/bin/clang++-22" \
	  -DCMAKE_CXX_FLAGS="$(FUZZ_FLAGS)"
