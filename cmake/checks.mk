# Linters and sanitizers.
FILES = $(shell find include src tests bench tools examples -regex '.*\.\(h\|cc\|cuh\|cu\)')
LINUX_ONLY = <(linux/.*|liburing|link|malloc|sched|sys/(epoll|eventfd|prctl|syscall))\.h>|"/(proc|sys)/|\<(O_DIRECT|\
POLLRDHUP|TEMP_FAILURE_RETRY|accept4|fallocate|fdatasync|posix_fadvise|sigtimedwait|st_[cm]tim)\>

.PHONY: lint tidy sanitize-address sanitize-thread sanitize-kernels sanitize-all built-kernels

lint: tidy
	@clang-format --dry-run --Werror $(FILES)
	@! grep -rnE '$(subst | ,|,$(LINUX_ONLY))' include src --exclude-dir=base --exclude-dir=io || \
	  { echo "What only Linux has belongs in src/base or src/io."; exit 1; }
	python tools/check_layers.py
	ruff check .
	ruff format --check .
	mypy

tidy: configure
	cmake --build build --target build.ninja
	@python tools/tidy.py build --jobs $(JOBS) --headers "$(TOOLCHAIN)/include" $(FILES)

ALL_LAYERS = $(filter-out fuzz kernels,$(sort $(notdir $(patsubst %/,%,$(dir $(wildcard tests/*/*.cc))))))
# What CI has time for: layers, and GoogleTest filters. `make sanitize-all` runs the rest too.
ADDRESS_LAYERS = base io formats text store model engine server
THREAD_LAYERS = base io store
SLOW_TESTS = *.ForAnyMemoryChunkAndThreads/* *MixedOperations.* *BatchMates.* *EverySystemRead.* Streaming.EveryRead* \
  *InDepth.* *.RandomOperations* *.AWindowSlidesForEver *.AnyMixFinishes* *.UnusedContextCaches* *.APausedRequest* \
  *.TheYoungestPauses* *.WritesGrowWith* *.RestoresAFullContext* Every/Stateful.*/1 Every/Stateful.*/2 \
  *.EveryKindOfWeightShows/* *.ReadsParallelCallsAndClosesAnyCut/* *.HoldForEveryTinyModel/*VNNI
ADDRESS_TESTS = -$(SLOW_TESTS)
THREAD_TESTS = -$(SLOW_TESTS)
# With the layer `server`, pytest also runs the sanitized program. This is for its -m.
SERVER_TESTS = not slow

sanitize-address: built-kernels build-address/build.ninja build/test-models/.created
	$(call sanitize,build-address,$(ADDRESS_LAYERS),$(ADDRESS_TESTS))
	$(if $(filter server,$(ADDRESS_LAYERS)),$(call sanitize_server,build-address))

sanitize-thread: built-kernels build-thread/build.ninja build/test-models/.created
	$(call sanitize,build-thread,$(THREAD_LAYERS),$(THREAD_TESTS))
	$(if $(filter server,$(THREAD_LAYERS)),$(call sanitize_server,build-thread))

sanitize-kernels: build-kernels/build.ninja
	$(call sanitize,build-kernels,kernels,*)

sanitize-all: sanitize-kernels
	$(MAKE) sanitize-address sanitize-thread ADDRESS_LAYERS='$(ALL_LAYERS)' ADDRESS_TESTS='*' THREAD_TESTS='*' \
	  THREAD_LAYERS='$(THREAD_LAYERS) engine server' SERVER_TESTS='slow or not slow'

# $(call sanitize,FOLDER,LAYERS,FILTER)
define sanitize
cmake --build $1 -j $(JOBS) --target $(2:=_test)
GTEST_FILTER='$(subst $() ,:,$(strip $3))' ASAN_OPTIONS=allow_addr2line=1 TSAN_OPTIONS=allow_addr2line=1 \
  ctest --test-dir $1 --output-on-failure -j $(JOBS) -R '^($(subst $() ,|,$(strip $2)))\.'
endef

# $(call sanitize_server,FOLDER). Some tests compare the server with the plain program's `run`.
define sanitize_server
cmake --build build -j $(JOBS) --target plimsoll
cmake --build $1 -j $(JOBS) --target plimsoll
PLIMSOLL_SANITIZED="$(CURDIR)/$1/plimsoll" ASAN_OPTIONS=allow_addr2line=1 \
  TSAN_OPTIONS=allow_addr2line=1:halt_on_error=1 pytest tests/server -m '($(SERVER_TESTS)) and not measures_memory'
endef

# With a sanitizer the kernels are very slow to compile and to run, so the other layers' tests use the plain ones.
built-kernels: configure
	cmake --build build -j $(JOBS) --target plimsoll_kernels

build-address/build.ninja build-kernels/build.ninja: SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all
build-thread/build.ninja: SANITIZERS = -fsanitize=thread
build-address/build.ninja build-thread/build.ninja: BUILT_KERNELS = $(CURDIR)/build/src/kernels/libplimsoll_kernels.a

# Some tests replace `new`, as the sanitizers' C++ runtime would.
build-address/build.ninja build-thread/build.ninja build-kernels/build.ninja: $(TOOLCHAIN)/.created
	rm -rf $(@D)
	cmake -S . -B $(@D) -G Ninja -DCMAKE_BUILD_TYPE=Quick -DCMAKE_PREFIX_PATH="$(TOOLCHAIN)" \
	  -DCMAKE_CXX_COMPILER="$(TOOLCHAIN)/bin/clang++-22" -DPLIMSOLL_BUILT_KERNELS="$(BUILT_KERNELS)" \
	  -DCMAKE_CXX_FLAGS="$(SANITIZERS) -gline-tables-only -fno-sanitize-link-c++-runtime"
