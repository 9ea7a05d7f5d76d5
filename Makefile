PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo test lint docs bench bench-gpu

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/wsimil demo

# Two at a time, since many tests wait for a command that starts on one core. Spinning threads would hold up the other.
test: install
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

bench-gpu: install
	HF_HUB_OFFLINE=1 $(BIN)/python -m benchmarks.gpu $(ARGS)

docs: install
	$(BIN)/typer wsimil.cli.app utils docs --name wsimil --title "Command reference" --output docs/commands.md
	printf '\nWritten by `make docs`, from the help texts. %s\n' "$$($(BIN)/typer --version)" >> docs/commands.md
