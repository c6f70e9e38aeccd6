PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP_INSTALL := install --quiet --disable-pip-version-check --no-compile
INSTALL := $(BIN)/python -m pip $(PIP_INSTALL)
LIGHT := excel,join,plot,serve
HEAVY := dask,kafka,lightning,redis,sklearn,spark,torch,transformers
# Run again from an empty cache, since a cached kernel ignores NUMBA_BOUNDSCHECK.
KERNEL_TESTS := $(filter-out %/test_cache.py,$(wildcard tests/kernels/*.py)) tests/counters/test_inputs.py \
	tests/counters/test_sketching.py tests/files/test_parsers_agree.py \
	tests/files/test_parquet_codes.py tests/live/test_decoding.py
LOWEST := numba==0.61.0 numpy==2.0.0 pyarrow==18.0.0
LOWEST_TESTS ?= $(KERNEL_TESTS) tests/counters/test_rules.py tests/files/test_formats.py \
	tests/cli/test_eval.py tests/snapshot/test_saved_forms.py

.PHONY: demo test test-all test-lowest lint bench clean

demo: $(VENV)/.core
	$(BIN)/fourfold eval examples/digits.csv --truth digit --pred predicted

test: $(VENV)/.test
	$(BIN)/pytest -n auto -m "not integration"
	cache=$$(mktemp -d); trap 'rm -rf "$$cache"' EXIT; \
	NUMBA_CACHE_DIR=$$cache NUMBA_BOUNDSCHECK=1 NUMBA_CPU_NAME=generic \
	$(BIN)/pytest -n auto -m "not integration" $(KERNEL_TESTS)

# The rest of the tests. They also need redis-server, prometheus, chromium and java on PATH.
test-all: test $(VENV)/.integration
	$(BIN)/pytest -n auto --dist loadfile -m integration

test-lowest: $(VENV)/.core
	$(PYTHON) -m venv --without-pip $(VENV)-lowest
	$(BIN)/python -m pip --python $(VENV)-lowest $(PIP_INSTALL) \
		-e ".[$(LIGHT)]" --group test $(LOWEST)
	$(VENV)-lowest/bin/pytest -n auto -m "not integration" $(LOWEST_TESTS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/pytest benchmarks --benchmark-quiet --results benchmarks/results.json
	$(BIN)/python benchmarks/write_docs.py

clean:
	rm -rf $(VENV) $(VENV)-lowest

# Dependency groups need pip 25.1.
$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	$(INSTALL) -e .
	touch $@

$(VENV)/.test: $(VENV)/.core
	$(INSTALL) -e ".[$(LIGHT)]" --group test
	touch $@

$(VENV)/.integration: $(VENV)/.test
	$(INSTALL) -e ".[$(LIGHT),$(HEAVY)]" --group integration
	touch $@

$(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: $(VENV)/.test
	$(INSTALL) --group $*
	touch $@
