# `make` builds build/plimsoll. See README.md for the other targets.
ENV ?= $(CURDIR)/.env
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
JOBS ?= $(shell nproc)
export PATH := $(ENV)/bin:$(PATH)

.PHONY: all configure test clean

all: configure
	cmake --build build -j $(JOBS) --target plimsoll

# Only the checkout's own environment is ever replaced; one named with ENV= may be shared, and is made just once.
ifeq ($(ENV),$(CURDIR)/.env)
$(ENV)/.created: environment.yml
endif
$(ENV)/.created:
	@test -n "$(CONDA)" || { echo "Install micromamba, mamba or conda first: make uses it to get the toolchain."; exit 1; }
	$(if $^,rm -rf "$(ENV)")
	"$(CONDA)" env create --yes --quiet --prefix "$(ENV)" --file environment.yml
	touch "$@"

build/build.ninja: | $(ENV)/.created
	cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH="$(ENV)" \
	  -DCMAKE_CXX_COMPILER="$(ENV)/bin/g++" -DCMAKE_CXX_COMPILER_LAUNCHER="$(ENV)/bin/ccache"

configure: build/build.ninja

test: configure
	cmake --build build -j $(JOBS)
	ctest --test-dir build --output-on-failure -j $(JOBS)

clean:
	rm -rf build
