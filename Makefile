# Each target sets up what it needs in .venv. Choose the interpreter with `make test PYTHON=python3.12`.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet

.PHONY: demo test lint

demo: $(VENV)/demo.installed
	$(BIN)/python examples/demo.py

test: $(VENV)/dev.installed
	$(BIN)/python -m pytest

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# torch goes first and alone, so that no other package's range can pull in a different, far larger build.
$(VENV)/demo.installed: requirements/demo.txt pyproject.toml | $(BIN)/python
	$(INSTALL) --constraint requirements/demo.txt torch==2.13.0
	$(INSTALL) --requirement requirements/demo.txt --editable '.[transformers]'
	touch $@

$(VENV)/dev.installed: requirements/dev.txt $(VENV)/demo.installed
	$(INSTALL) --requirement requirements/dev.txt
	touch $@
