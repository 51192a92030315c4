PYTHON ?= python3
BIN := .venv/bin

# Compiling every installed module takes a minute. Python caches the few that get imported.
INSTALL := $(BIN)/pip install -q --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs bench

demo: .venv/demo.stamp
	$(BIN)/dyads pca examples/elnino.csv --variance 0.9 --out build/demo
	@echo "Open build/demo/report.html"

test: .venv/test.stamp
	$(BIN)/pytest -q -n 2

lint: .venv/lint.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs.stamp
	$(BIN)/mkdocs build --strict
	@echo "Open build/site/index.html"

# A pinned OpenBLAS kernel would slow the peers.
bench: .venv/bench.stamp
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo.stamp: pyproject.toml | $(BIN)/python
	$(INSTALL) -e .
	touch $@

.venv/test.stamp .venv/lint.stamp .venv/docs.stamp .venv/bench.stamp: .venv/%.stamp: pyproject.toml | $(BIN)/python
	$(INSTALL) -e ".[$*]"
	touch $@
