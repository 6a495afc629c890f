# `make check-arm64` builds for arm64 in build-arm64/, and tests under an emulator.
ARM64_ENV ?= $(CURDIR)/.env-arm64
ARM64_PACKAGES = base-files libc6-dev libstdc++6 libhwy1t64 libsimdjson-dev liburing-dev libxxhash-dev libpcre2-dev \
  libutf8proc-dev libhwloc-dev nlohmann-json3-dev libgmock-dev librapidcheck-dev
EMULATE = "$(ARM64_ENV)/bin/qemu-execve-aarch64" -L "$(ARM64_ENV)/debian" -cpu max

.PHONY: check-arm64

check-arm64: build-arm64/build.ninja build/test-models/.created
	cmake --build build-arm64 -j $(JOBS) --target kernels_test model_test engine_test
	$(EMULATE) build-arm64/kernels_test --gtest_brief=1
	$(EMULATE) build-arm64/model_test --gtest_brief=1
	$(EMULATE) build-arm64/engine_test --gtest_brief=1 --gtest_filter='Logits.*:Logits/EachFamily.*:Logits/RecordedBits.*'

build-arm64/build.ninja: $(TOOLCHAIN)/.created $(ARM64_ENV)/debian/.created
	rm -rf build-arm64
	cmake -S . -B build-arm64 -G Ninja -DCMAKE_BUILD_TYPE=Quick -DPLIMSOLL_LAST_LAYER=engine \
	  --toolchain cmake/arm64/toolchain.cmake -DARM64_ENV="$(ARM64_ENV)" -DTOOLCHAIN="$(TOOLCHAIN)"

$(ARM64_ENV)/debian/.created: $(ARM64_ENV)/.created
	@command -v mmdebstrap >/dev/null || { echo "Install mmdebstrap first: it unpacks Debian's arm64 libraries."; exit 1; }
	rm -rf "$(@D)"
	mmdebstrap --quiet --arch=arm64 --variant=extract --include="$(ARM64_PACKAGES)" trixie "$(@D)"
	touch "$@"

$(CURDIR)/.env-arm64/.created: environment-arm64.yml
$(ARM64_ENV)/.created:
	$(call create_environment,environment-arm64.yml)
