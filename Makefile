PYTHON ?= python3
BIN := .venv/bin
# A command to start anything that uses Ray through, such as a network sandbox.
RAY_WRAPPER ?=
# A command around the autoscaler's tests, which start and end whole nodes.
NODES_WRAPPER ?=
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
	$(RAY_WRAPPER) $(PYTEST) $(PARALLEL) -m "not autoscaler"
	$(NODES_WRAPPER) $(RAY_WRAPPER) $(PYTEST) tests/cluster/test_autoscaler.py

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
