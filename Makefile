PYTHON ?= python3
SOURCE := pyproject.toml setup.py $(shell find broker/leveret -type f -not -path '*/__pycache__/*')
NODE_MODULES := conformance/jobs/apps/node_modules
BROWSER_MODULES := conformance/browsers/node_modules
FRAMEWORKS := .venv-test/installed .venv-jobs/installed .venv-arq/installed $(NODE_MODULES)
# More workers than two cores, since many tests wait. Each takes whole files, in their order.
SIDE_BY_SIDE := -n 4 --dist loadfile --no-loadscope-reorder
# With a current pip, no bytecode and no second environment for the build, it takes half as long.
TEST_INSTALL := .venv-test/bin/python -m pip install --quiet --no-compile

# The tests start hundreds of brokers, and without bytecode each takes twice as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint simulate clients browsers jobs jobs-crash crash upgrade backup import links logins federation full-disk faults differential redis-differential hostile soak fuzz shapes bench

run: .venv/installed
	.venv/bin/leveret serve $(FLAGS)

test: .venv-test/installed
	.venv-test/bin/pytest $(SIDE_BY_SIDE) $(FLAGS)

lint: .venv-test/linters
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy -p leveret
	.venv-test/bin/lint-imports --no-cache

# The long suites. docs/development.md says what each needs.
simulate: .venv-test/installed
	.venv-test/bin/python -m conformance.simulator $(FLAGS)

clients: .venv-test/installed
	.venv-test/bin/python -m conformance.clients $(FLAGS)

browsers: .venv-test/installed $(BROWSER_MODULES)
	.venv-test/bin/pytest conformance/browsers $(FLAGS)

jobs: $(FRAMEWORKS)
	.venv-test/bin/python -m conformance.jobs $(FLAGS)

jobs-crash: $(FRAMEWORKS)
	.venv-test/bin/python -m conformance.jobs --kills 20 $(FLAGS)

crash: .venv-test/installed
	.venv-test/bin/python -m conformance.crash $(FLAGS)

upgrade: .venv-test/installed
	.venv-test/bin/python -m conformance.upgrade $(FLAGS)

backup: .venv-test/installed
	.venv-test/bin/python -m conformance.backup $(FLAGS)

import: .venv-test/installed
	.venv-test/bin/python -m conformance.switch $(FLAGS)

federation: .venv-test/installed
	.venv-test/bin/python -m conformance.federation $(FLAGS)

links: .venv-test/installed
	.venv-test/bin/python -m conformance.links $(FLAGS)

logins: .venv-test/installed
	.venv-test/bin/python -m conformance.logins $(FLAGS)

# The mount is private to this command, and ends with it.
full-disk: .venv-test/installed
	mkdir -p .venv-test/disk
	SMALL_DISK=.venv-test/disk unshare --map-root-user --mount sh -c \
		'mount -t tmpfs -o size=12000000 tmpfs $$SMALL_DISK && \
		.venv-test/bin/pytest tests/store/test_full_disk.py $(FLAGS)'

faults: .venv-test/installed
	.venv-test/bin/python -m conformance.cluster $(FLAGS)

differential: .venv-test/installed
	.venv-test/bin/python -m conformance.amqp.differential $(FLAGS)

redis-differential: .venv-test/installed
	.venv-test/bin/python -m conformance.resp.differential $(FLAGS)

hostile: .venv-test/installed
	.venv-test/bin/python -m conformance.hostile $(FLAGS)

soak: .venv-test/installed
	.venv-test/bin/python -m conformance.soak $(FLAGS)

fuzz: .venv-test/installed
	.venv-test/bin/python -m pip install --quiet atheris
	for parser in amqp amqp1 stream mqtt stomp resp config conversion filters proxy; do \
		.venv-test/bin/python -m conformance.fuzz $$parser $(FLAGS) || exit; done

shapes: .venv/benchmarks
	.venv/bin/python -m benchmarks.shapes $(FLAGS)

bench: .venv/benchmarks $(NODE_MODULES)
	.venv/bin/python -m benchmarks $(FLAGS)

.venv/installed: $(SOURCE)
	$(PYTHON) -m venv .venv
	@echo "Installing. With a C compiler this takes a few minutes."
	.venv/bin/python -m pip install --quiet .
	@touch $@

.venv/benchmarks: .venv/installed
	.venv/bin/python -m pip install --quiet \
		aio-pika 'celery[redis]' pika 'psycopg[binary]' python-qpid-proton redis rq trustme
	@touch $@

.venv-test/installed: pyproject.toml
	$(PYTHON) -m venv .venv-test
	$(TEST_INSTALL) --upgrade pip setuptools
	$(TEST_INSTALL) --no-build-isolation --editable '.[test]'
	@touch $@

.venv-test/linters: .venv-test/installed
	$(TEST_INSTALL) --no-build-isolation --editable '.[lint]'
	@touch $@

.venv-jobs/installed:
	$(PYTHON) -m venv .venv-jobs
	.venv-jobs/bin/python -m pip install --quiet channels-redis 'dramatiq[redis]' huey taskiq-redis
	@touch $@

.venv-arq/installed:
	$(PYTHON) -m venv .venv-arq
	.venv-arq/bin/python -m pip install --quiet arq
	@touch $@

$(NODE_MODULES) $(BROWSER_MODULES): %/node_modules: %/package.json
	cd $(@D) && npm install --no-package-lock --no-audit --no-fund --ignore-scripts
	@touch $@
