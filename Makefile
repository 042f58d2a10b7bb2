# Each target sets up what it needs in .venv. Choose the interpreter with `make test PYTHON=python3.12`.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet
# llama.cpp comes ready built from conda-forge, in an environment of its own.
LLAMA_CPP_ENV ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/byte-enforcer-tests/llama-cpp-0.3.16
OLD_TRANSFORMERS_ENV ?= $(dir $(LLAMA_CPP_ENV))transformers-4.57
# An install compiles these, so it is repeated when one changes.
COMPILED := $(shell grep -rlE '^(import cython|. mypyc:)' --include='*.py' enforcer) $(shell find enforcer -name '*.pxd')
CORPUS := $(if $(CASES),--cases $(CASES))

.PHONY: bench bench-drafts bench-pass-rates bench-processors bench-serving demo test test-cookbook test-fast test-hosts test-llama-cpp test-transformers-4 lint

demo: $(VENV)/demo.installed
	$(BIN)/python examples/demo.py

# A process for each core, so torch gets one thread in each. The tests compile kernels that check every index.
test: $(VENV)/dev.installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The engine alone, on fewer random examples: no model, and torch is never imported.
test-fast: $(VENV)/dev.installed
	$(BIN)/python -m pytest --fast

test-cookbook: $(VENV)/dev.installed
	$(BIN)/python -m pytest -s tests/hosts/test_cookbook_sql.py

test-hosts: test-cookbook test-llama-cpp test-mlx test-sglang test-transformers-4 test-vllm

# A real vision model reads receipts.
.PHONY: test-vision
test-hosts: test-vision
test-vision: $(VENV)/dev.installed
	$(BIN)/python -m pytest tests/hosts/test_vision.py

# A host's environment has no Cython, so its tests take the build that was made when it was installed.
test-llama-cpp test-mlx test-sglang test-transformers-4 test-vllm: export ENFORCER_BUILD :=

test-llama-cpp: $(LLAMA_CPP_ENV)/tests.installed
	$(LLAMA_CPP_ENV)/bin/python -m pytest $(wildcard tests/hosts/test_*llama_cpp*.py)

# One table of ratios, on the bundled schemas or `make bench CASES=path/to/maskbench/data`. PLOT names an image to draw.
# OPTIONS are those of `benchmarks/speed.py --help`, as in OPTIONS='--only startup keywords'.
bench: $(VENV)/bench.installed
	$(BIN)/python benchmarks/speed.py $(CORPUS) $(if $(PLOT),--plot $(PLOT)) $(OPTIONS)

# CASES as above. SUITE adds a draft's folder of the JSON Schema Test Suite, such as path/to/tests/draft2020-12.
bench-pass-rates: $(VENV)/dev.installed
	$(BIN)/python benchmarks/pass_rates.py $(CORPUS)
	$(if $(SUITE),$(BIN)/python benchmarks/pass_rates.py --cases $(SUITE))
	$(BIN)/python benchmarks/walks.py $(CORPUS)

# What a server needs: no thread waits for another's work, and memory stays level. CASES as above; Linux only.
bench-serving: $(VENV)/dev.installed
	$(BIN)/python benchmarks/waiting.py $(CORPUS)
	$(BIN)/python benchmarks/long_life.py $(CORPUS)

# On CUDA if there is a GPU. OPTIONS='--model NAME' picks the model.
bench-processors: $(VENV)/bench.installed
	$(BIN)/python benchmarks/processors.py $(OPTIONS)

# Drafts and the prompt cache. OPTIONS='--model NAME --device cuda' picks another model or device.
bench-drafts: $(VENV)/demo.installed
	$(BIN)/python benchmarks/drafts.py $(OPTIONS)
	$(BIN)/python benchmarks/prompt_cache.py $(OPTIONS)

# Its tests take the tokenizers that the newer transformers has built.
test-transformers-4: $(OLD_TRANSFORMERS_ENV)/installed $(VENV)/dev.installed
	cd tests && $(abspath $(BIN))/python -c 'import real_tokenizers as each; each.llama3(), each.mistral()'
	$(OLD_TRANSFORMERS_ENV)/bin/python -m pytest tests/hosts/test_old_transformers.py \
		$(filter-out %_batching.py %_dropping.py %_images.py,$(wildcard tests/test_transformers_*.py))

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# torch goes first and alone, so that no other package's range can pull in a different, far larger build.
$(VENV)/demo.installed: requirements/demo.txt pyproject.toml $(COMPILED) | $(BIN)/python
	$(INSTALL) --constraint requirements/demo.txt torch==2.13.0
	$(INSTALL) --requirement requirements/demo.txt --editable '.[transformers]'
	touch $@

$(VENV)/dev.installed: requirements/dev.txt $(VENV)/demo.installed
	$(INSTALL) --requirement requirements/dev.txt
	touch $@

$(VENV)/bench.installed: requirements/bench.txt $(VENV)/dev.installed
	$(INSTALL) --requirement requirements/bench.txt --constraint requirements/dev.txt
	touch $@

$(OLD_TRANSFORMERS_ENV)/installed: requirements/transformers-4.57.txt pyproject.toml $(COMPILED)
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --constraint $< torch==2.13.0
	$(@D)/bin/python -m pip install --quiet --requirement $< --editable '.[transformers]'
	touch $@

$(LLAMA_CPP_ENV)/bin/python:
	@command -v micromamba >/dev/null || { \
		echo "The llama.cpp tests need micromamba on PATH, to install conda-forge's build of llama-cpp-python." >&2; \
		echo "See https://mamba.readthedocs.io for how to install it." >&2; exit 1; }
	micromamba create --yes --quiet --prefix $(LLAMA_CPP_ENV) --override-channels --channel conda-forge \
		python=3.11 pip llama-cpp-python=0.3.16 'llama.cpp=*=cpu*'

$(LLAMA_CPP_ENV)/tests.installed: requirements/llama-cpp.txt requirements/demo.txt $(COMPILED) | $(LLAMA_CPP_ENV)/bin/python
	$(LLAMA_CPP_ENV)/bin/python -m pip install --quiet --requirement requirements/llama-cpp.txt --constraint requirements/demo.txt
	$(LLAMA_CPP_ENV)/bin/python -m pip install --quiet --no-deps --editable .
	touch $@

-include clients.mk
-include gpu.mk
-include tokenizers.mk
-include hosts.mk
