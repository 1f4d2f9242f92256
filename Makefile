PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint bench

demo: $(INSTALLED)
	$(BIN)/snakemake figures/all --config scale=demo --keep-going --quiet rules host
	@echo "Open figures/index.html"

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH=$(BIN):$$PATH snakefmt --check Snakefile rules
	$(BIN)/snakemake --lint

# BENCH="--data-dir DIR --device cuda --only mlp cnn" passes options on.
bench: $(INSTALLED) .venv-peers/installed
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/speed.py .venv-peers/bin/python results/bench.csv $(BENCH)
	$(BIN)/python benchmarks/scaling.py results/scaling.csv

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# pfl-research needs an older dp-accounting than fedassay does.
.venv-peers/installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement benchmarks/peers.txt
	touch $@
