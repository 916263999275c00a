PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: compare test lint bench answers

compare: .venv/.installed  ## Train agents on the three core games and compare them with the optimum
	$(BIN)/exactgym compare

test: .venv/.installed-test
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/.installed-test .venv/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.installed-bench  ## Or some of them: make bench ONLY="lake steps"
	$(BIN)/python benchmarks/run.py $(ONLY)

answers: .venv/.installed
	$(BIN)/exactgym answers --out docs

# The repository's root is the package; the link gives type checkers a folder with its name.
.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) .
	mkdir -p .venv/link && ln -sfn ../.. .venv/link/exactgym
	touch $@

.venv/.installed-%: .venv/.installed
	$(INSTALL) '.[$*]'
	touch $@
