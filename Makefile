PYTHON ?= python3
TRAINER_PYTHON ?= python3.12
VENV := .venv
BIN := $(VENV)/bin

# Without cached bytecode, each subprocess of a test would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint pytest test-trainers bench lock

run: $(VENV)/.app
	$(BIN)/pairsift serve $(ARGS)

# mypy uses one core, so it runs beside the tests.
test: $(VENV)/.dev
	$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: $(VENV)/.dev
	$(BIN)/python tests/get_browser.py
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal $(ARGS)

# The trainers need conflicting versions of their dependencies, so each has an environment.
test-trainers: $(VENV)/.dev $(foreach name,trl llamafactory ms-swift,build/trainers/$(name)/.installed)
	PAIRSIFT_TRAINERS=build/trainers $(BIN)/pytest tests/trainers $(ARGS)

# ms-swift 4.6 uses torch.jit.script, which torch 2.16 lacks.
build/trainers/ms-swift/.installed: EXTRA_PACKAGES = qwen-vl-utils "torch==2.11.*"
build/trainers/%/.installed:
	$(TRAINER_PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet $* torchvision pillow $(EXTRA_PACKAGES)
	@touch $@

# docs/performance.md says what ARGS can add.
bench: $(VENV)/.dev
	$(BIN)/python tests/get_browser.py
	$(BIN)/python benchmarks/run.py $(ARGS)

# Writes the versions that are installed now. To upgrade one, pip install it first.
lock: $(VENV)/.dev
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "pairsift needs Python 3.15 or newer: make PYTHON=python3.15")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.app: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable '.[dev]'
	@touch $@ $(VENV)/.app
