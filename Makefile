# Each target creates the virtual environment and installs what it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# `make fuzz CASES=20000` or `make fuzz CASES=0 SECONDS=3600`; 0 lifts a limit.
CASES ?= 5000
SECONDS ?= 0

.PHONY: demo test lint fuzz bench

demo: $(VENV)/has-examples
	$(BIN)/python examples/digits.py

test: $(VENV)/has-test
	$(BIN)/python -m pytest -q -n 2 $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

fuzz: $(VENV)/has-test
	$(BIN)/python -m tests.fuzz --cases $(CASES) --seconds $(SECONDS) $(ARGS)

bench: $(VENV)/has-peers
	$(BIN)/python benchmarks/run.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
