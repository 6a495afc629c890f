# `make` builds build/plimsoll. See README.md for the other targets.
TOOLCHAIN ?= $(CURDIR)/.env
ORACLE_ENV ?= $(CURDIR)/.env-oracle
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
JOBS ?= $(shell nproc)
export PATH := $(TOOLCHAIN)/bin:$(PATH)

CXX_FILES = $(shell find $(wildcard include src tests bench tools) -regex '.*\.\(h\|cc\|cuh\|cu\)')
TOOL_FILES = $(shell find tools -name '*.py')
CHAT_MODEL = hf:HuggingFaceTB/SmolLM2-135M-Instruct
MOE_MODEL = hf:ibm-granite/granite-3.1-1b-a400m-instruct

.PHONY: all configure test lint demo check-long clean

all: configure
	cmake --build build -j $(JOBS) --target plimsoll

configure: build/build.ninja

test: build/test-models/.created
	cmake --build build -j $(JOBS)
	ctest --test-dir build --output-on-failure -j $(JOBS)
	pytest tests

# clang-tidy replays GCC's commands, so it is told what that GCC searches by itself, and leaves warnings to it.
lint: configure
	@clang-format --dry-run --Werror $(CXX_FILES)
	ruff check .
	ruff format --check .
	mypy --strict tools
	cmake --build build --target build.ninja
	run-clang-tidy -quiet -hide-progress -p build -j $(JOBS) -extra-arg=-isystem"$(TOOLCHAIN)/include" -extra-arg=-w '\.cc$$'

demo: all
	build/plimsoll run $(CHAT_MODEL) --memory 512MiB --temperature 0 "What is the capital of France?"

check-long: all $(ORACLE_ENV)/.created
	chat=$$(build/plimsoll pull $(CHAT_MODEL)) && moe=$$(build/plimsoll pull $(MOE_MODEL)) && \
	  "$(ORACLE_ENV)/bin/python" tools/oracles/tokenizer_check.py build/plimsoll "$$chat" "$$moe" && \
	  "$(ORACLE_ENV)/bin/python" tools/oracles/perplexity_check.py build/plimsoll "$$chat" "$$moe"

-include cmake/cuda.mk

clean:
	rm -rf build

# A new environment starts the build afresh: its headers keep their old dates, so Ninja would not notice them.
build/build.ninja: $(TOOLCHAIN)/.created
	rm -rf build
	cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH="$(TOOLCHAIN)" \
	  -DCMAKE_CXX_COMPILER="$(TOOLCHAIN)/bin/g++" -DCMAKE_CXX_COMPILER_LAUNCHER="$(TOOLCHAIN)/bin/ccache"

build/test-models/.created: $(TOOL_FILES) $(TOOLCHAIN)/.created | build/build.ninja
	rm -rf build/test-models
	python tools/tiny_models.py build/test-models
	touch "$@"

# Only the checkout's own environments are ever replaced. One elsewhere may be shared, and is made just once.
$(CURDIR)/.env/.created: environment.yml
$(CURDIR)/.env-oracle/.created: environment-oracle.yml
$(TOOLCHAIN)/.created: RECIPE = environment.yml
$(ORACLE_ENV)/.created: RECIPE = environment-oracle.yml
$(TOOLCHAIN)/.created $(ORACLE_ENV)/.created:
	@test -n "$(CONDA)" || { echo "Install micromamba, mamba or conda first: make uses it to get the toolchain."; exit 1; }
	$(if $^,rm -rf "$(@D)")
	"$(CONDA)" env create --yes --quiet --prefix "$(@D)" --file $(RECIPE)
	touch "$@"
