# Needs Python 3.11 or later, and nothing else.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
RIG := PYTHONPATH=tests $(BIN)/python -m rig

TESTS := test test-thorough test-images test-browser test-library test-all test-kills test-predicts test-when test-why test-kind test-nodes
# Which thorough tests to run, by their markers.
THOROUGH := thorough
# Options for scripts/run_library.py.
LIBRARY :=

.PHONY: demo $(TESTS) lint benchmarks benchmarks-openb benchmarks-kind lock
.NOTPARALLEL:

# Only `demo` takes published images, as a user's first command does.
$(TESTS) benchmarks benchmarks-openb benchmarks-kind: export GPULAB_SOURCE := build

demo: $(INSTALLED)  ## Start the local lab, run one scenario, and leave it there to look at
	$(BIN)/gpulab run kueue-preemption --keep
	@echo "Next: $(BIN)/gpulab status, $(BIN)/gpulab list, $(BIN)/gpulab down"

test: $(INSTALLED)  ## Unit tests, and the Kueue scenarios on a real local lab
	$(BIN)/pytest -m "not thorough"

test-thorough: $(INSTALLED)  ## The engine, provisioning, faults, privacy and packaging, on real local labs
	$(BIN)/pytest -m "$(THOROUGH)"

test-images: $(INSTALLED)  ## Pulls, --program and --chart, with stand-in images on a loopback registry
	$(BIN)/pytest tests/images

test-browser: $(INSTALLED)  ## The live page, in Debian's chromium
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[browser]'
	$(BIN)/pytest tests/browser

test-library: $(INSTALLED)  ## Every scenario and every control, in labs of their own
	$(BIN)/python scripts/run_library.py $(LIBRARY)

test-all: test test-library test-images test-thorough  ## Those four

test-kills: $(INSTALLED)  ## kill -9 at 20 seeded points of up and run
	$(BIN)/pytest tests/kills

test-predicts: $(INSTALLED)  ## plan against the same change made for real, 50 seeds a scheduler
	PYTHONPATH=tests $(BIN)/python -m predicts plan kueue kai volcano --seeds 182-231

test-when: $(INSTALLED)  ## when against what a lab then does, 20 seeds a scheduler
	PYTHONPATH=tests $(BIN)/python -m predicts when kueue kai volcano --seeds 108-127

test-why: $(INSTALLED)  ## why against what then really starts, 10 seeds a scheduler
	PYTHONPATH=tests $(BIN)/python -m predicts why kueue kai volcano kube-scheduler --seeds 1-10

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
	PYTHONPATH=tests $(BIN)/python benchmarks/images.py
	$(BIN)/python benchmarks/library.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/status.py
	$(BIN)/python benchmarks/why.py
	$(BIN)/python benchmarks/reasons.py
	$(BIN)/python benchmarks/capture.py
	$(BIN)/python benchmarks/check.py
	$(BIN)/python benchmarks/plan.py
	$(BIN)/python benchmarks/when.py
	$(BIN)/python benchmarks/history.py
	PYTHONPATH=tests $(BIN)/python benchmarks/replay_error.py
	$(BIN)/python benchmarks/contention.py backlog
	$(BIN)/python benchmarks/classroom.py
	$(BIN)/python benchmarks/migrate.py

benchmarks-openb: $(INSTALLED)  ## With OPENB=FOLDER, which holds that trace's CSV files
	$(BIN)/python benchmarks/pools.py "$(OPENB)/openb_node_list_gpu_node.csv"
	$(BIN)/python benchmarks/replay.py "$(OPENB)/openb_pod_list_default.csv"

benchmarks-kind: $(INSTALLED)
	$(RIG) kind $(BIN)/python benchmarks/kind.py

lock: $(INSTALLED)  ## After an edit of cluster/versions.yaml
	$(BIN)/python scripts/lock.py

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("gpulab needs Python 3.11 or later: make PYTHON=python3.11")'
	@$(PYTHON) -c 'import ensurepip, venv' 2> /dev/null || $(PYTHON) -c 'import sys; sys.exit("$(PYTHON) cannot make a virtual environment. On Debian and Ubuntu: sudo apt install python%d.%d-venv" % sys.version_info[:2])'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@$(BIN)/python -m compileall -q src
	@touch $@
