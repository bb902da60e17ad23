PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test

demo: .venv/core-installed
	$(BIN)/riskcert demo

# One thread for each test process: the processes already fill the cores.
test: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile torch==2.13.0 --editable ".[dev,torch,text,dask]"
	touch $@
