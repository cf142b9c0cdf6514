PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test

demo: .venv/installed
	$(BIN)/polyact demo
	@echo "To have the polyact command in this shell, run: source $(BIN)/activate"

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto --maxprocesses 8

.venv/installed: pyproject.toml .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
