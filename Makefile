PYTHON ?= python3
BIN := .venv/bin
PACKAGES := cython_core firmware_bridge edge calibration hil
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test lint bench build

demo: build
	$(BIN)/eyesup demo

test: build
	$(BIN)/pytest

bench: build
	$(BIN)/pytest tests/benchmarks --benchmark-enable --benchmark-only

lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(shell find $(PACKAGES) -name '*.pyx' -o -name '*.pxd')
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# Recompiles what changed, so that no target runs a stale extension.
build: .venv/installed
	$(BIN)/python setup.py --quiet build_ext --inplace

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
