# Everything installs into .venv. PIP_CONSTRAINT or PIP_INDEX_URL can choose a build of PyTorch.
PYTHON ?= python3
BIN := .venv/bin
# For 'make test-lowest': its environment, the packages to leave at any version, and pytest's options.
LOWEST ?= .venv-lowest
EXCEPT ?=
PYTEST ?= -n 2 --dist loadfile
# Any warning fails the manual's build. All pages are read anew, since the references come from the code.
SPHINX := $(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs --doctree-dir build/doctrees

.PHONY: install demo example test test-lowest lint docs notebook gallery gallery-quick benchmark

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

docs: .venv/.docs
	$(SPHINX) . build/manual
	@echo "Manual: build/manual/index.html"

notebook: .venv/.docs
	$(SPHINX) --define nb_execution_mode=force . build/manual
	@echo "Notebook: build/manual/docs/gallery/haxby.html"

gallery-quick: notebook
	$(BIN)/actdecode example sherlock build/sherlock
	$(BIN)/actdecode run build/sherlock/study.toml

gallery: gallery-quick .venv/.product
	for study in windows recall places descriptions; do $(BIN)/actdecode run build/sherlock/$$study.toml || exit; done
	$(BIN)/actdecode example tarhan-konkle build/tarhan-konkle
	$(BIN)/actdecode run build/tarhan-konkle/study.toml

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

.venv/.docs: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --prefer-binary -e ".[docs]"
	touch $@ .venv/.core

.venv/.peers: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --prefer-binary -e ".[benchmark]"
	touch $@ .venv/.tests .venv/.product .venv/.core
