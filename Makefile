PYTHON ?= python3
BIN := .venv/bin
OLDEST := .venv-oldest
# One thread for each test process: the processes already fill the cores.
PROCESSES ?= auto
PYTEST := pytest -q -n $(PROCESSES) --maxprocesses 4 --dist worksteal
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: demo test test-oldest

demo: .venv/core-installed
	$(BIN)/riskcert demo

test: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(ONE_THREAD) $(BIN)/$(PYTEST)

test-oldest: $(OLDEST)/installed
	$(ONE_THREAD) $(OLDEST)/bin/$(PYTEST)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile torch==2.13.0 --editable ".[dev,torch,text,dask]"
	touch $@

# Every "name>=version" in pyproject.toml becomes name==version. xgboost-cpu is xgboost without its GPU libraries.
$(OLDEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	grep -oE '"[A-Za-z0-9_.-]+>=[0-9.]+"' $< | sed 's/"//g; s/>=/==/; s/^xgboost=/xgboost-cpu=/' >$(OLDEST)/floors.txt
	$(OLDEST)/bin/pip install --quiet --no-compile --requirement $(OLDEST)/floors.txt --editable ".[dev]"
	touch $@
