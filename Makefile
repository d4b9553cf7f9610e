PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs guard

demo: .venv/.runtime
	$(BIN)/fastrl solve car-rental

test: .venv/.development
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.development
	$(BIN)/mkdocs build --strict

guard: .venv/.development
	$(BIN)/fastrl bench guard

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/.development: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[dev]'
	touch $@ .venv/.runtime
