PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check install

demo: install
	rm -f demo.db demo.db-shm demo.db-wal
	$(BIN)/queuety apply definitions/ --db demo.db
	$(BIN)/queuety dispatch enrich_profile --payload '{"user_id": 42}' --key demo --db demo.db
	$(BIN)/queuety dispatch agent_session --payload '{"thread_id": 42}' --key demo --db demo.db
	$(BIN)/queuety send agent_session:demo user_message --payload '{"message": "Find competitors"}' --db demo.db
	$(BIN)/queuety send agent_session:demo approve --payload '{"approved": true}' --db demo.db
	$(BIN)/queuety work --drain --db demo.db
	$(BIN)/queuety status enrich_profile:demo --db demo.db
	$(BIN)/queuety status agent_session:demo --db demo.db

test: install .venv/.dev
	$(BIN)/pytest -n 3

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# pip doesn't compile an editable package, and under PYTHONDONTWRITEBYTECODE nothing else would.
install: .venv/.base
	$(BIN)/python -m compileall -q queuety

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.base
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
