# What is made from an install.
.PHONY: examples archive wheel check-install check-wheel

TINY_MODEL = build/test-models/qwen3moe.gguf

examples: all build/test-models/.created
	rm -rf build/installed build/examples
	cmake --install build --prefix build/installed >/dev/null
	cmake -S examples -B build/examples -G Ninja -DCMAKE_PREFIX_PATH="$(CURDIR)/build/installed" \
	  -DCMAKE_CXX_COMPILER="$(TOOLCHAIN)/bin/g++" -DCMAKE_CXX_FLAGS="-Wall -Wextra -Wshadow -Werror"
	cmake --build build/examples -j $(JOBS)
	build/examples/plan $(TINY_MODEL) 128MiB
	build/examples/generate $(TINY_MODEL) 128MiB "Hello" >build/examples/generate.txt
	build/examples/fork $(TINY_MODEL) "Once upon a time" >build/examples/fork.txt
	pytest tests/examples/check_chat.py
	"$(TOOLCHAIN)/bin/g++" -shared -o build/examples/whole.so -Wl,-z,text,--whole-archive build/libplimsoll.a \
	  -Wl,--no-whole-archive

archive: all
	rm -rf build/archive
	name=$$(build/plimsoll --version | tr ' ' -)-linux-$$(uname -m) && \
	  cmake --install build --prefix build/archive/$$name >/dev/null && \
	  python tools/bundled_licenses.py "$(TOOLCHAIN)" build/archive/$$name && \
	  tar -C build/archive --owner=0 --group=0 --numeric-owner -czf build/archive/$$name.tar.gz $$name
	@ls build/archive/*.tar.gz

# auditwheel copies the libraries in under names of their own, so that they cannot clash with those of another package.
# The toolchain's start-up code asks for x86-64-v2, which no wheel's tag can say, so docs/install.md does.
wheel: $(TOOLCHAIN)/.created
	rm -rf build/wheel
	CXX="$(TOOLCHAIN)/bin/g++" CMAKE_PREFIX_PATH="$(TOOLCHAIN)" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	  pip wheel --quiet --no-build-isolation --no-deps -C build-dir=build-wheel --wheel-dir build/wheel/plain .
	LD_LIBRARY_PATH="$(TOOLCHAIN)/lib" auditwheel repair --disable-isa-ext-check --wheel-dir build/wheel/repaired \
	  build/wheel/plain/*.whl
	wheel unpack --dest build/wheel/unpacked build/wheel/repaired/*.whl
	python tools/bundled_licenses.py "$(TOOLCHAIN)" build/wheel/unpacked/*
	wheel pack --dest-dir build/wheel build/wheel/unpacked/*
	rm -rf build/wheel/*/

check-wheel: wheel
	packaging/check-wheel.sh build/wheel/*.whl "$(TOOLCHAIN)" $(CHAT_MODEL)

check-install: archive
	packaging/check-install.sh build/archive/*.tar.gz "$(TOOLCHAIN)" $(CHAT_MODEL)
