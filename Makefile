PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-quick test-cluster lint docs

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/ced sweep tune/demo.yaml --out runs/demo
	$(BIN)/ced report runs/demo --out runs/demo/report.html

# More workers than a small machine has cores, as the tests of sweeps spend much of their time waiting.
test: setup
	$(BIN)/pytest --ignore tests/cluster --numprocesses 4 --dist worksteal

# Leaves out the sweeps and the ranks, whose tests spend most of their time starting processes.
test-quick: setup
	$(BIN)/pytest --ignore tests/cluster --ignore tests/sweeps --ignore tests/training/test_ranks.py \
		--numprocesses 4 --dist worksteal

test-cluster: setup
	$(BIN)/pytest tests/cluster

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: setup
	$(BIN)/python docs/settings_table.py
