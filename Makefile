PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint bench bench-gate bench-ledger bench-policy bench-up bench-fleet bench-agents bench-knowledge bench-console bench-mcp bench-sandbox bench-shell bench-skills mcp-servers symbiont-sdk axe dojo controls fuzz lock release fixtures wheels

setup: .venv/.ready

.venv/.ready: pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("remit needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements-dev.txt
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@

demo: setup
	@$(BIN)/remit demo

# More workers than cores, since many tests wait for a program or a timeout.
test: setup
	$(BIN)/pytest -q --numprocesses 4 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every published figure, one benchmark at a time. It goes on past a missed target, and then fails.
bench: setup
	$(MAKE) --keep-going --jobs 1 $(addprefix bench-,gate policy ledger sandbox agents knowledge console mcp shell up fleet) \
		dojo controls $(if $(SKILLS),bench-skills)

# Needs npm, to install the peer.
bench-gate: setup
	npm install --silent --prefix .cache/peers cc-safety-net@2.4.5
	$(BIN)/python benchmarks/speed.py --peer .cache/peers/node_modules/.bin/cc-safety-net

# The peer gets the same Cedar engine as remit.
bench-policy: setup
	$(PYTHON) -m venv .cache/peers/toolkit
	.cache/peers/toolkit/bin/pip install --quiet agent-governance-toolkit-core==5.0.0 $$(grep -o '^cedarpy==[0-9.]*' requirements-dev.txt)
	$(BIN)/python benchmarks/policies.py --peer .cache/peers/toolkit/bin/python

bench-ledger: setup
	$(BIN)/python benchmarks/ledger.py

# The peer needs npm, socat and ripgrep.
bench-sandbox: setup
	npm install --silent --prefix .cache/peers @anthropic-ai/sandbox-runtime@0.0.78
	$(BIN)/python benchmarks/sandbox.py --peer .cache/peers/node_modules/.bin/srt

# SKILLS names folders of real Skills.
bench-skills: setup
	$(PYTHON) -m venv .cache/peers/skills
	.cache/peers/skills/bin/pip install --quiet cisco-ai-skill-scanner==2.3.2
	$(BIN)/python benchmarks/skills.py --peer .cache/peers/skills/bin/skill-scanner $(SKILLS)

# These two need PostgreSQL's server.
bench-up: setup
	$(BIN)/python benchmarks/up.py

bench-fleet: setup
	$(BIN)/python benchmarks/fleet.py

bench-agents: setup
	$(BIN)/python benchmarks/agents.py

bench-shell: setup
	$(BIN)/python benchmarks/shell.py

bench-knowledge: setup
	$(BIN)/python benchmarks/knowledge.py

bench-console: setup
	$(BIN)/python benchmarks/console.py

bench-mcp: setup mcp-servers
	$(BIN)/python benchmarks/proxy.py

# Needs npm. The conformance suite needs Node 22, and schemapin pins an older cryptography than remit runs on.
mcp-servers: .cache/mcp/.ready

.cache/mcp/.ready:
	npm install --silent --prefix .cache/mcp node@22.23.3 $(addprefix @modelcontextprotocol/,conformance@0.1.16 \
		server-everything@2026.8.31 server-filesystem@2026.8.31 server-github@2025.4.8 server-slack@2025.4.25)
	$(PYTHON) -m venv .cache/mcp/python
	.cache/mcp/python/bin/pip install --quiet mcp-server-git==2026.10.19 mcp-server-fetch==2026.10.24
	$(PYTHON) -m venv .cache/mcp/schemapin
	.cache/mcp/schemapin/bin/pip install --quiet schemapin==1.3.0
	@touch $@

# It asks for more than remit's environment should hold.
symbiont-sdk: .cache/symbiont/.ready

.cache/symbiont/.ready:
	$(PYTHON) -m venv .cache/symbiont
	.cache/symbiont/bin/pip install --quiet --no-compile symbiont-sdk==1.16.0
	@touch $@

# The console's accessibility checker. Needs npm.
axe:
	npm install --silent --prefix .cache/axe axe-core@4.14.1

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

# FUZZ names some of the harnesses in fuzz/, and each runs for FUZZ_SECONDS.
FUZZ_SECONDS ?= 60
fuzz: setup
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target .cache/fuzz/atheris atheris==3.0.0
	PYTHONPATH=.cache/fuzz/atheris $(BIN)/python -m fuzz --seconds $(FUZZ_SECONDS) $(FUZZ)

# KEY is the SSH key that signs, and EXTRAS are those that the offline bundle should hold too.
release: setup
	$(BIN)/python -m scripts.release build dist $(if $(KEY),--key $(KEY)) $(if $(EXTRAS),--extras $(EXTRAS))

# The state folder and fleet database that every later version must open. Needs bubblewrap and PostgreSQL's server.
fixtures: setup
	$(BIN)/python -m tests.formats.make

# What the tests of releasing build their bundles from.
wheels: setup
	$(BIN)/python -m pip download --quiet --only-binary :all: --constraint requirements-dev.txt --dest .cache/wheels \
		--no-build-isolation ".[shell]"

lock: setup
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--group dev --extra up --extra fleet --extra shell --output-file requirements-dev.txt pyproject.toml
