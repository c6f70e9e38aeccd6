PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP_INSTALL := install --quiet --disable-pip-version-check --no-compile
INSTALL := $(BIN)/python -m pip $(PIP_INSTALL)
PYTEST := pytest -n auto --durations=20
LIGHT := excel,join,plot,serve
HEAVY := dask,delta,iceberg,kafka,lightning,redis,sklearn,spark,torch,transformers
KERNEL_TESTS := $(filter-out %/test_runtime.py,$(wildcard tests/kernels/*.py)) tests/counters/test_inputs.py \
	tests/counters/test_sketching.py tests/files/test_parsers_agree.py \
	tests/files/test_parquet_codes.py tests/files/test_folding.py \
	tests/live/test_decoding.py tests/text
TWIN_TESTS := tests/kernels/test_label_kernels.py tests/kernels/test_multilabel.py
# Each declared floor, as a pin: the core's, and those of the extras that install in seconds.
FLOORED := $(LIGHT),kafka,redis,sklearn
LOWEST = $(shell $(PYTHON) tests/support/floors.py $(FLOORED))
LOWEST_TESTS ?= $(KERNEL_TESTS) tests/kernels/test_runtime.py tests/counters/test_rules.py \
	tests/files/test_formats.py tests/cli/test_eval.py tests/snapshot/test_saved_forms.py \
	tests/files/test_truth_file.py tests/files/test_excel.py tests/present/test_plots.py \
	tests/present/test_page.py tests/uncertainty/test_intervals.py tests/live/test_alerts.py \
	tests/live/test_exporter.py tests/live/test_kafka_losses.py tests/live/test_redis_losses.py \
	tests/cli/test_watch.py tests/adapters/test_sklearn.py

.PHONY: demo test test-cold test-all test-lowest lint docs bench clean

demo: $(VENV)/.core
	$(BIN)/fourfold eval examples/digits.csv --truth digit --pred predicted

test: $(VENV)/.test
	$(BIN)/$(PYTEST) -m "not integration and not cold"

# Kernels without their cache, which would ignore NUMBA_BOUNDSCHECK, and then as plain Python.
test-cold: $(VENV)/.test
	$(BIN)/$(PYTEST) -m cold
	cache=$$(mktemp -d); trap 'rm -rf "$$cache"' EXIT; \
	NUMBA_CACHE_DIR=$$cache NUMBA_BOUNDSCHECK=1 NUMBA_CPU_NAME=generic \
	$(BIN)/$(PYTEST) -m "not integration" $(KERNEL_TESTS)
	NUMBA_DISABLE_JIT=1 $(BIN)/$(PYTEST) $(TWIN_TESTS)

# The rest of the tests. They also need redis-server, prometheus, chromium and java on PATH.
test-all: test test-cold $(VENV)/.integration
	$(BIN)/$(PYTEST) --dist loadfile -m integration

test-lowest: $(VENV)/.core
	$(PYTHON) -m venv --without-pip $(VENV)-lowest
	$(BIN)/python -m pip --python $(VENV)-lowest $(PIP_INSTALL) \
		-e . --group test $(LOWEST)
	$(VENV)-lowest/bin/$(PYTEST) $(LOWEST_TESTS) --deselect tests/counters/test_inputs.py::test_tensors

lint: docs $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

# A dead link, or a page that the README does not list, is an error.
docs: $(VENV)/.docs
	$(BIN)/mkdocs build
	@echo "Open site/index.html"

bench: $(VENV)/.bench
	$(BIN)/pytest benchmarks --benchmark-quiet --results benchmarks/results.json
	$(BIN)/python benchmarks/write_docs.py

clean:
	rm -rf $(VENV) $(VENV)-lowest site

# Dependency groups need pip 25.1.
$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	$(INSTALL) -e .
	touch $@

$(VENV)/.test: $(VENV)/.core
	$(INSTALL) -e ".[$(LIGHT)]" --group test
	touch $@

$(VENV)/.docs: $(VENV)/.core
	$(INSTALL) --group docs
	touch $@

$(VENV)/.integration: $(VENV)/.test
	$(INSTALL) -e ".[$(LIGHT),$(HEAVY)]" --group integration
	touch $@

$(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: $(VENV)/.test
	$(INSTALL) --group $*
	touch $@
