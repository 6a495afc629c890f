# `make` builds build/plimsoll. docs/development.md lists the other targets.
TOOLCHAIN ?= $(CURDIR)/.env
ORACLE_ENV ?= $(CURDIR)/.env-oracle
CLIENTS ?= $(CURDIR)/.env-clients
BTRFS_ENV ?= $(CURDIR)/.env-btrfs
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
JOBS ?= $(shell nproc)
export PATH := $(TOOLCHAIN)/bin:$(PATH)

TOOL_FILES = $(shell find tools -name '*.py') $(wildcard tests/data/layouts/*)
CHAT_MODEL = hf:HuggingFaceTB/SmolLM2-135M-Instruct
EMBEDDING_MODEL = hf:sentence-transformers/all-MiniLM-L6-v2
OTHER_EMBEDDING_MODEL = hf:intfloat/e5-small-v2
LARGER_MODEL = hf:HuggingFaceTB/SmolLM2-1.7B
LLAMA_CPP_LIBS ?= $(LLAMA_CPP)/build/bin
MOE_MODEL = hf:ibm-granite/granite-3.1-1b-a400m-instruct

.PHONY: all configure test demo check-long check-oracles check-published check-file-systems check-clients check-gpu clean

all: configure
	cmake --build build -j $(JOBS) --target plimsoll plimsoll-cluster plimsoll_library

configure: build/build.ninja

test: build/test-models/.created
	cmake --build build -j $(JOBS)
	ctest --test-dir build --output-on-failure -j $(JOBS)
	pytest tests

demo: all
	build/plimsoll run $(CHAT_MODEL) --memory 512MiB --temperature 0 "What is the capital of France?"

# The checks that are too slow for CI, or need the network.
check-long: check-published check-oracles check-file-systems check-clients check-gpu check-install check-wheel check-arm64 sanitize-all

check-oracles: all $(ORACLE_ENV)/.created
	$(require_llama_cpp)
	@test -e "$(LLAMA_CPP_LIBS)/libllama.so" || { echo "Set LLAMA_CPP_LIBS to the folder of its libllama.so."; exit 1; }
	chat=$$(build/plimsoll pull $(CHAT_MODEL)) && moe=$$(build/plimsoll pull $(MOE_MODEL)) && \
	  "$(ORACLE_ENV)/bin/python" tools/oracles/tokenizer_check.py build/plimsoll "$$chat" "$$moe" && \
	  "$(ORACLE_ENV)/bin/python" tools/oracles/perplexity_check.py build/plimsoll "$$chat" "$$moe"
	"$(ORACLE_ENV)/bin/python" tools/oracles/hub_check.py build/plimsoll $(CHAT_MODEL)
	one=$$(build/plimsoll pull $(EMBEDDING_MODEL)) && other=$$(build/plimsoll pull $(OTHER_EMBEDDING_MODEL)) && \
	  "$(ORACLE_ENV)/bin/python" tools/oracles/embeddings.py --llama-cpp "$(LLAMA_CPP)" "$$one" "$$other"
	cmake --build build -j $(JOBS) --target all_logits
	dense=$$(build/plimsoll pull $(LARGER_MODEL)) && moe=$$(build/plimsoll pull $(MOE_MODEL)) && \
	  "$(ORACLE_ENV)/bin/python" tools/oracles/divergence.py build/all_logits "$(LLAMA_CPP)" "$(LLAMA_CPP_LIBS)" \
	    "$$dense" "$$moe"

# Against the converter, the vocabularies and the chat templates in a checkout of llama.cpp.
check-published: all build/test-models/.created $(ORACLE_ENV)/.created
	$(require_llama_cpp)
	"$(ORACLE_ENV)/bin/python" tools/oracles/conversions.py "$(LLAMA_CPP)"
	cmake --build build -j $(JOBS) --target text_test
	"$(ORACLE_ENV)/bin/python" tools/oracles/published.py build/text_test "$(LLAMA_CPP)"
	LLAMA_CPP="$(LLAMA_CPP)" pytest tests/server/check_published_formats.py

check-file-systems: all build/test-models/.created $(BTRFS_ENV)/.created
	@test $$(id -u) = 0 || { echo "Only root may mount the file systems."; exit 1; }
	PATH="$$PATH:$(BTRFS_ENV)/bin:$(BTRFS_ENV)/sbin" pytest -rs tests/cli/test_file_systems.py

check-clients: all build/test-models/.created $(CLIENTS)/.created $(ORACLE_ENV)/.created
	"$(CLIENTS)/bin/python" tools/server_page.py build/plimsoll
	"$(CLIENTS)/bin/python" tools/server_retrieval.py build/plimsoll $(MOE_MODEL) $(EMBEDDING_MODEL)
	chat=$$(build/plimsoll pull $(CHAT_MODEL)) && \
	  "$(ORACLE_ENV)/bin/python" tools/oracles/harness_check.py build/plimsoll "$$chat"
	python tools/server_swaps.py build/plimsoll $(CHAT_MODEL) $(MOE_MODEL) $(LARGER_MODEL) --memory 1GiB
	python tools/server_load.py build/plimsoll build/test-models/qwen3moe.gguf
	moe=$$(build/plimsoll pull $(MOE_MODEL)) && \
	  python tools/server_agent.py build/plimsoll "$$moe" --codex "$(CLIENTS)/bin/codex"

check-gpu: all
	pytest tests/cli/check_gpu_demo.py

include $(wildcard cmake/*.mk)

clean:
	rm -rf build build-*

# A new environment starts the build afresh: its headers keep their old dates, so Ninja would not notice them.
build/build.ninja: $(TOOLCHAIN)/.created
	rm -rf build
	cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH="$(TOOLCHAIN)" \
	  -DCMAKE_CXX_COMPILER="$(TOOLCHAIN)/bin/g++" -DPLIMSOLL_PYTHON=ON

build/test-models/.created: $(TOOL_FILES) $(TOOLCHAIN)/.created | build/build.ninja
	rm -rf build/test-models
	python tools/tiny_models.py build/test-models
	touch "$@"

# Only the checkout's own environments are ever replaced. One elsewhere may be shared, and is made just once.
$(CURDIR)/.env/.created: environment.yml
$(CURDIR)/.env-oracle/.created: environment-oracle.yml
$(CURDIR)/.env-clients/.created: environment-clients.yml
$(CURDIR)/.env-btrfs/.created: environment-btrfs.yml
$(TOOLCHAIN)/.created:
	$(call create_environment,environment.yml)
$(ORACLE_ENV)/.created:
	$(call create_environment,environment-oracle.yml)
$(CLIENTS)/.created:
	$(call create_environment,environment-clients.yml)
$(BTRFS_ENV)/.created:
	$(call create_environment,environment-btrfs.yml)

define require_llama_cpp
@test -d "$(LLAMA_CPP)/models/templates" || { echo "Set LLAMA_CPP to a checkout of llama.cpp."; exit 1; }
endef

define create_environment
@test -n "$(CONDA)" || { echo "Install micromamba, mamba or conda first: make uses it to get the toolchain."; exit 1; }
$(if $^,rm -rf "$(@D)")
"$(CONDA)" env create --yes --quiet --prefix "$(@D)" --file $1
touch "$@"
endef
