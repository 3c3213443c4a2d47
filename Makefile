PYTHON ?= python3
BIN := .venv/bin
# A command to start anything that uses Ray through, such as a network sandbox.
RAY_WRAPPER ?=
# The same for the tests that start and end whole nodes, which run last and alone.
NODES_WRAPPER ?= $(RAY_WRAPPER)
# Where Python writes no bytecode, each of the tests' many processes would compile the source again.
PYTEST := env -u PYTHONDONTWRITEBYTECODE $(BIN)/python -m pytest
PARALLEL := --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test test-quick lint bench bench-learning

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(RAY_WRAPPER) $(BIN)/rlsweep run experiments/quickstart.yaml

test: install
	$(RAY_WRAPPER) $(PYTEST) $(PARALLEL) -m "not (autoscaler or slurm)"
	$(NODES_WRAPPER) $(PYTEST) tests/cluster -m "autoscaler or slurm"

test-quick: install
	$(PYTEST) $(PARALLEL) -m "not slow"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(RAY_WRAPPER) $(BIN)/python benchmarks/speed.py

bench-learning: install
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(RAY_WRAPPER) $(BIN)/python benchmarks/defaults.py
	$(RAY_WRAPPER) $(BIN)/python benchmarks/learning.py
