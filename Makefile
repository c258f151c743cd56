PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
DATA ?= ../shared/data/nih_cxr
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadgroup

export MLFLOW_DISABLE_TELEMETRY := true
export DO_NOT_TRACK := 1
export AWS_EC2_METADATA_DISABLED := true
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow bench bench-gpu docs lint format setup

demo: $(READY)
	$(BIN)/candor-registry demo

test: $(READY)
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(READY)
	$(PYTEST) -m slow $(ARGS)

# Each one runs even if an earlier one misses its target.
bench: $(READY)
	@missed=0; \
	for each in scoring subgroups "embedding $(DATA)/images" "commands $(DATA)/labels.csv" \
		"poolings $(DATA)/images" large_run feeding diagnosing reading features guard registry_size history; do \
		$(BIN)/python -m benchmarks.$$each || missed=1; \
	done; \
	exit $$missed

# Without a finished `make setup`, it takes the Python at hand, so that it needs no network.
bench-gpu:
	$(if $(wildcard $(READY)),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu

# Builds the manual into site/. A broken link or a page outside the navigation is an error.
docs: $(READY)
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

setup: $(READY)

# Compiling every file of torch and transformers takes longer than installing them, so
# importing compiles just what is used.
$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	$(BIN)/python -c 'import great_expectations, mlflow.pyfunc, timm; from transformers import ViTModel'
	touch $@
