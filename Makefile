# Every target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
UV := $(BIN)/uv --quiet
LOWEST := .venv-lowest

.PHONY: demo kernels test test-lowest lint docs bench constraints

demo: .venv/has-core
	$(BIN)/equirec demo

kernels: .venv/has-kernels

test: .venv/has-kernels
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

# The built package, on the lowest versions that pyproject.toml allows.
test-lowest: | $(BIN)/uv
	$(UV) venv --clear --python $(BIN)/python $(LOWEST)
	$(UV) pip compile pyproject.toml --extra service --extra dask --extra gurobi \
		--resolution lowest-direct --python $(LOWEST) > $(LOWEST)/versions.txt
	$(UV) pip install --python $(LOWEST) --requirement $(LOWEST)/versions.txt . httpx hypothesis pytest
	$(LOWEST)/bin/pytest tests/smoke.py

lint: .venv/has-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

# The manual as a site. A broken link, anchor or docstring fails the build.
docs: .venv/has-tools
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs \
		--doctree-dir build/doctrees . build/site
	@echo "Open build/site/index.html"

bench: .venv/has-core
	$(BIN)/python -m benchmarks.run_ratings
	$(BIN)/python -m benchmarks.run_clicks
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.rerank prices

# Pins the newest versions that pyproject.toml allows.
constraints: | $(BIN)/uv
	$(UV) pip compile pyproject.toml --all-extras --universal --python-version 3.11 --upgrade \
		--no-header --no-annotate --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(PIP) --constraint constraints.txt uv

# With pip, so that the demo installs wherever pip has been set up to work.
.venv/has-core: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --constraint constraints.txt --editable .
	@touch $@

.venv/has-tools: pyproject.toml constraints.txt | $(BIN)/uv
	$(UV) pip install --python .venv --constraint constraints.txt --editable '.[test,docs]'
	@touch $@ .venv/has-core

# Compiles what most tests need once, rather than in each of their processes.
.venv/has-kernels: .venv/has-tools $(wildcard src/equirec/compute/*.py src/equirec/compute/*/*.py)
	$(BIN)/equirec compile
	@touch $@
