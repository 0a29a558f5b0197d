PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --constraint constraints.txt
LOWEST := .venv-lowest
SMOKE := tests/smoke.py tests/test_files.py tests/readers tests/live/test_stonesoup.py tests/core/test_kernel_cache.py

.PHONY: demo test test-bounds test-lowest lint docs benchmark

demo: .venv/installed
	$(BIN)/sb3-uwsn demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# Compiled code reads past the end of an array without a word, unless it is built to check.
test-bounds: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest tests/core tests/live/test_tracker.py tests/watch/test_env.py tests/traffic/test_env.py

# Another Numba would empty the kernel cache of the main environment, so this one has its own.
test-lowest: $(LOWEST)/installed
	NUMBA_CACHE_DIR=$(CURDIR)/$(LOWEST)/kernels $(LOWEST)/bin/pytest -p no:cacheprovider $(SMOKE)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

benchmark: .venv/installed-dev
	$(BIN)/python benchmarks/run.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) torch==2.13.0
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable ".[dev]"
	touch $@

$(LOWEST)/installed: pyproject.toml constraints.txt .ci/lowest.py
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) .ci/lowest.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install --constraint $(LOWEST)/constraints.txt torch==2.13.0
	$(LOWEST)/bin/pip install --constraint $(LOWEST)/constraints.txt --editable ".[zoo,dask,onnx,stonesoup,pettingzoo]" pytest hypothesis
	touch $@
