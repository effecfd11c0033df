# Needs Python 3.11 or later, and nothing else.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-thorough test-all lint benchmarks lock

demo: $(INSTALLED)  ## Start the local lab, run one scenario, and leave it there to look at
	$(BIN)/gpulab run kueue-preemption --keep
	@echo "Next: $(BIN)/gpulab status, $(BIN)/gpulab list, $(BIN)/gpulab down"

test: $(INSTALLED)  ## Unit tests, and the Kueue scenarios on a real local lab
	$(BIN)/pytest -m "not thorough"

test-thorough: $(INSTALLED)  ## Provisioning, faults, privacy and packaging, on real local labs
	$(BIN)/pytest -m thorough

test-all: $(INSTALLED)  ## Every scenario and every control, in a lab of their own
	$(BIN)/python scripts/run_library.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(INSTALLED)
	$(BIN)/python benchmarks/local.py

lock: $(INSTALLED)  ## After an edit of cluster/versions.yaml
	$(BIN)/python scripts/lock.py

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("gpulab needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
