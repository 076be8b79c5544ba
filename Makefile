PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-slow lint bench constraints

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
	$(BIN)/pytest -q -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks.composite
	$(BIN)/python -m benchmarks.composite --http
	$(BIN)/python -m benchmarks.cube
	$(BIN)/python -m benchmarks.inference
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.areas
	$(BIN)/python -m benchmarks.histograms --file-steps 4
	$(BIN)/python -m benchmarks.search
	$(BIN)/python -m benchmarks.spectra peers
	$(BIN)/python -m benchmarks.cropland accuracy benchmarks/data/cropland
	$(BIN)/python -m benchmarks.cropland speed benchmarks/data/cropland

# Pin what is installed. torch chooses its own CUDA libraries, which differ by platform.
constraints:
	$(BIN)/python -m pip list --format=freeze --exclude-editable \
		| grep -viE '^(pip|nvidia-.*|cuda-.*|triton)==' | sed 's/+.*//' > constraints.txt
