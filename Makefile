# Each target installs what it needs, into .venv and .tools. Python 3.11 or later must be there.
PYTHON ?= python3
UV := .tools/uv/bin/uv
BIN := .venv/bin
STUBS := client/python/checkpointd/_v1
BASELINE := tests/compatibility/contract.binpb
# The tests start hundreds of processes, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: serve test test-python test-quick test-lowest test-full lint stubs pins

# The console's page needs npm, and the server does not.
NPM := $(shell command -v npm)
serve: .venv/.installed $(if $(NPM),build-console)
	$(BIN)/checkpointd serve $(if $(NPM),--console 127.0.0.1:7734) $(ARGS)

test: lint test-python
	$(MAKE) --jobs 2 --output-sync test-typescript test-java

test-python: .venv/.installed
	$(BIN)/pytest -n 2 -m "not (full or robustness or soak)"

# The Python tests on SQLite alone.
test-quick: export CHECKPOINTD_TEST_STORES = sqlite
test-quick: test-python

# The same on the lowest declared version of each dependency. What needs a later LangGraph is skipped.
test-lowest: .venv/.installed build-typescript build-java
	$(UV) venv --quiet --clear --python .tools/uv/bin/python .tools/lowest
	$(UV) pip install --quiet --python .tools/lowest/bin/python -r requirements-lowest.txt -e .
	CHECKPOINTD_TEST_STORES=sqlite .tools/lowest/bin/pytest -n 2 -m "not (full or robustness or soak)"

# What `make test` leaves out: the clients' tests on the other stores, clusters, failovers, large stores and long races.
test-full: .venv/.installed build-typescript build-java
	$(BIN)/pytest -m full
	cd $(TS) && CHECKPOINTD_TEST_FULL=1 npx vitest run cancel expect
	$(MVN) -DexcludedGroups=none -Dexpect.processes=8 -Dexpect.rounds=100 -Dstop.rounds=500 test

.PHONY: bench
bench: .venv/.installed
	$(BIN)/python -m benchmarks $(ARGS)

.PHONY: robustness soak
robustness: .venv/.installed
	$(BIN)/pytest -s -m robustness tests/robustness tests/runs $(ARGS)

soak: .venv/.installed
	$(BIN)/pytest -s -m soak tests/robustness

# Before a release: what later ones must stay compatible with.
.PHONY: baseline fixtures
baseline: .venv/.installed
	$(BIN)/buf build --exclude-source-info -o $(BASELINE)
	$(BIN)/python -m tests.compatibility.surface

fixtures: .venv/.installed
	$(BIN)/python -m tests.compatibility.generate

lint: .venv/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/buf lint
	$(BIN)/buf breaking --against $(BASELINE)
	$(BIN)/buf format --diff --exit-code
	scripts/generate-stubs .tools/stubs
	diff -r -x __pycache__ -x __init__.py .tools/stubs $(STUBS)

stubs: .venv/.installed
	scripts/generate-stubs $(STUBS)

COMPILE := $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
pins: $(UV)
	$(COMPILE) --extra all pyproject.toml requirements-dev.in -o requirements-dev.txt
	$(COMPILE) --extra all --resolution lowest-direct --no-deps pyproject.toml -o .tools/lowest.txt
	echo "langgraph-prebuilt==1.0.0" >> .tools/lowest.txt  # later ones declare that they run on LangGraph 1.0.0, but do not
	$(COMPILE) .tools/lowest.txt requirements-dev.in -o requirements-lowest.txt

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv==0.13.15

.venv/.installed: pyproject.toml requirements-dev.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python .tools/uv/bin/python .venv
	$(UV) pip install --quiet --python $(BIN)/python -r requirements-dev.txt -e .
	touch $@

TS := client/typescript
.PHONY: test-typescript build-typescript stubs-typescript

test-typescript: .venv/.installed build-typescript
	cd $(TS) && npx biome ci --error-on-warnings
	cd $(TS) && ../../$(BIN)/buf generate -o ../../.tools/typescript-stubs
	diff -r .tools/typescript-stubs/src/generated $(TS)/src/generated
	cd $(TS) && npx vitest run

# The hand-off tests run the built package.
test-python robustness: build-typescript
build-typescript: $(TS)/dist/index.js

stubs: stubs-typescript
stubs-typescript: .venv/.installed $(TS)/node_modules/.package-lock.json
	cd $(TS) && ../../$(BIN)/buf generate

$(TS)/dist/index.js: $(shell find $(TS)/src -name '*.ts') $(TS)/tsconfig.json $(TS)/build.js $(TS)/node_modules/.package-lock.json
	cd $(TS) && npm run --silent build

$(TS)/node_modules/.package-lock.json: $(TS)/package-lock.json
	cd $(TS) && npm ci --ignore-scripts

PAGE := client/python/checkpointd/_console/page/index.html
.PHONY: demo screenshot build-console lint-console

demo: .venv/.installed build-console
	@$(BIN)/python -m examples.demo $(ARGS)

screenshot: .venv/.installed build-console
	$(BIN)/python -m tests.console.screenshots

test: lint-console
lint-console: console/node_modules/.package-lock.json
	cd console && npm run --silent lint

test-python test-lowest test-full bench: build-console
build-console: $(PAGE)

$(PAGE): $(shell find console/src console/public -type f) console/index.html console/vite.config.js console/node_modules/.package-lock.json
	cd console && npm run --silent build

console/node_modules/.package-lock.json: console/package-lock.json
	cd console && npm ci --ignore-scripts

MVN := mvn --batch-mode --no-transfer-progress --file client/java/pom.xml
JAVA_BUILT := client/java/target/.installed
.PHONY: test-java build-java build-java-benchmark format-java

# The compiler's warnings are errors, and Spotless checks the format.
test-java: .venv/.installed
	$(MVN) -P benchmark spotless:check verify

format-java:
	$(MVN) -P benchmark --quiet spotless:apply

# The hand-off tests run the built classes, and the examples take the jars from ~/.m2.
test-python robustness: build-java
build-java: $(JAVA_BUILT)

build-java-benchmark: $(JAVA_BUILT)
	$(MVN) -P benchmark --projects benchmark --quiet package

$(JAVA_BUILT): $(shell find client/java protos -type f -not -path '*/target/*')
	$(MVN) --quiet -DskipTests install
	touch $@
