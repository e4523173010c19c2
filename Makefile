# Everything installs into .venv. PIP_CONSTRAINT or PIP_INDEX_URL can choose a build of PyTorch.
PYTHON ?= python3
BIN := .venv/bin
# For 'make test-lowest': its environment, the packages to leave at any version, and pytest's options.
LOWEST ?= .venv-lowest
EXCEPT ?=
PYTEST ?= -n 2 --dist loadfile

.PHONY: install demo example test test-lowest lint benchmark

install: .venv/.product

demo: .venv/.core
	$(BIN)/actdecode demo

example: .venv/.product
	$(BIN)/actdecode example tarhan-konkle real
	$(BIN)/actdecode run real/study.toml

test: .venv/.tests
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PYTEST)

test-lowest:
	$(PYTHON) -m venv $(LOWEST)
	$(PYTHON) scripts/lowest-versions $(EXCEPT) > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/python -m pip install --prefer-binary -c $(LOWEST)/constraints.txt -e ".[test]"
	OMP_NUM_THREADS=1 $(LOWEST)/bin/pytest $(PYTEST)

lint: .venv/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.peers
	$(BIN)/python benchmarks/run.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --prefer-binary -e .
	touch $@

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --prefer-binary -e ".[transformers]"
	touch $@ .venv/.core

.venv/.tests: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --prefer-binary -e ".[test]"
	touch $@ .venv/.product .venv/.core

.venv/.peers: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --prefer-binary -e ".[benchmark]"
	touch $@ .venv/.tests .venv/.product .venv/.core
