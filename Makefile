# Needs Python 3.11 or later, and nothing else.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
RIG := PYTHONPATH=tests $(BIN)/python -m rig

.PHONY: demo test test-thorough test-all test-kills test-kind test-nodes lint benchmarks benchmarks-kind lock

demo: $(INSTALLED)  ## Start the local lab, run one scenario, and leave it there to look at
	$(BIN)/gpulab run kueue-preemption --keep
	@echo "Next: $(BIN)/gpulab status, $(BIN)/gpulab list, $(BIN)/gpulab down"

test: $(INSTALLED)  ## Unit tests, and the Kueue scenarios on a real local lab
	$(BIN)/pytest -m "not thorough"

test-thorough: $(INSTALLED)  ## The engine, provisioning, faults, privacy and packaging, on real local labs
	$(BIN)/pytest -m thorough

test-all: $(INSTALLED)  ## Every scenario and every control, in a lab of their own
	$(BIN)/python scripts/run_library.py

test-kills: $(INSTALLED)  ## kill -9 at 20 seeded points of up and run
	$(BIN)/pytest tests/kills

test-kind: $(INSTALLED)  ## Faults, then every scenario and control, on real nine-node kind
	$(RIG) kind sh -ec '$(BIN)/pytest tests/kind; $(BIN)/python scripts/run_library.py -i "$$RIG_INVENTORY"'

test-nodes: $(INSTALLED)  ## The gpu_nodes target, on bare systemd hosts over real SSH
	$(RIG) nodes $(BIN)/pytest tests/nodes

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/actionlint.py

benchmarks: $(INSTALLED)
	$(BIN)/python benchmarks/local.py
	$(BIN)/python benchmarks/library.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/migrate.py

benchmarks-kind: $(INSTALLED)
	$(RIG) kind $(BIN)/python benchmarks/kind.py

lock: $(INSTALLED)  ## After an edit of cluster/versions.yaml
	$(BIN)/python scripts/lock.py

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("gpulab needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@$(BIN)/python -m compileall -q src
	@touch $@
