PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint chaos bench node web lock

demo: .venv/installed
	$(BIN)/yada demo $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -n 4 --dist loadfile $(ARGS)

lint: .venv/installed-dev clients/web/node_modules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd clients/web && npm run check

chaos: .venv/installed-dev
	$(BIN)/python -m tests.faults.chaos $(ARGS)

bench: .venv/installed-dev .venv/peers
	$(BIN)/python -m benchmarks.throughput .venv/peers/bin/python
	.venv/peers/bin/python -m benchmarks.providers
	for name in streaming growth large_store console toolsets scenarios widget; do \
		$(BIN)/python -m benchmarks.$$name || exit; done

# The npm packages that some tests need. Without them those tests are skipped.
node: clients/web/node_modules tests/service/front_ends/node_modules tests/tools/mcp/servers/node_modules

# Rebuilds the widget that the service serves, and the client's types.
web: .venv/installed-dev clients/web/node_modules
	cd clients/web && npm run build

lock: .venv/installed-dev
	$(BIN)/uv pip compile pyproject.toml --extra all --group dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make lock" --quiet --output-file requirements.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint requirements.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --requirement requirements.txt --editable .
	touch $@

.venv/peers: benchmarks/throughput/peers.txt pyproject.toml | .venv/installed-dev
	$(BIN)/uv venv --quiet --clear $@
	$(BIN)/uv pip install --quiet --python $@ --requirement $< --editable '.[postgres,anthropic,openai]'

%/node_modules: %/package-lock.json
	cd $* && npm ci --no-audit --no-fund && touch node_modules
