PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-slow test-cluster lint bench bench-full constraints

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[server,spectra,dev,bench]"
	touch $@

demo: install
	$(BIN)/cropcube demo runs/demo

test: install
	$(BIN)/pytest -q

test-slow: install
	$(BIN)/pytest -q -m "slow and not cluster"

test-cluster: install
	$(BIN)/pytest -q -m cluster tests/cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks.suite

bench-full: bench
	$(BIN)/python -m benchmarks.composite
	$(BIN)/python -m benchmarks.composite --http
	$(BIN)/python -m benchmarks.inference
	$(BIN)/python -m benchmarks.scheduling
	$(BIN)/python -m benchmarks.planning
	$(BIN)/python -m benchmarks.zonal_scale
	$(BIN)/python -m benchmarks.continent

# Pin what is installed. torch chooses its own CUDA libraries, which differ by platform.
constraints:
	$(BIN)/python -m pip list --format=freeze --exclude-editable \
		| grep -viE '^(pip|nvidia-.*|cuda-.*|triton)==' | sed 's/+.*//' > constraints.txt
