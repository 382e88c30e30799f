PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint bench dojo controls lock

setup: .venv/.ready

.venv/.ready: pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("remit needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements-dev.txt
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@

demo: setup
	@$(BIN)/remit demo

test: setup
	$(BIN)/pytest -q

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs npm, to install the peer.
bench: setup
	npm install --silent --prefix .cache/peers cc-safety-net@2.4.5
	$(BIN)/python benchmarks/speed.py --peer .cache/peers/node_modules/.bin/cc-safety-net

dojo: setup .cache/agentdojo/traces.jsonl
	$(BIN)/python benchmarks/agentdojo/score.py .cache/agentdojo/traces.jsonl

.cache/agentdojo/traces.jsonl:
	$(PYTHON) -m venv .cache/agentdojo
	.cache/agentdojo/bin/pip install --quiet agentdojo==0.1.35
	PYTHONHASHSEED=0 .cache/agentdojo/bin/python benchmarks/agentdojo/export_traces.py > $@.part
	mv $@.part $@

controls: setup
	$(BIN)/python benchmarks/controls/run.py .cache/controls
	$(BIN)/python benchmarks/controls/verify.py .cache/controls

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--group dev --output-file requirements-dev.txt pyproject.toml
