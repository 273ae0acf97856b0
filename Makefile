# Each target sets up what it needs in .venv, given only Python 3.11 or later with pip.
PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint bench gallery

demo: .venv/installed
	mkdir -p demo
	$(BIN)/python examples/houses.py demo/houses.csv
	$(BIN)/anyloss fit demo/houses.csv --target price --loss huber --summary --save demo/model.json --report demo/report.html
	@echo "The house prices are generated. Open demo/report.html."

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Settings that pin BLAS to a generic kernel would slow every contender.
bench: .venv/installed-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/run.py $(ONLY)

gallery: .venv/installed
	$(BIN)/python examples/gallery.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
