PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
LIGHT := excel,join,plot,serve
HEAVY := dask,kafka,lightning,redis,sklearn,spark,torch,transformers

.PHONY: demo test test-all lint bench clean

demo: $(VENV)/.core
	$(BIN)/fourfold eval examples/digits.csv --truth digit --pred predicted

test: $(VENV)/.test
	$(BIN)/pytest -n auto -m "not integration"

# The rest of the tests. They also need redis-server, prometheus, chromium and java on PATH.
test-all: test $(VENV)/.integration
	$(BIN)/pytest -n auto --dist loadfile -m integration

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/pytest benchmarks --benchmark-quiet --results benchmarks/results.json
	$(BIN)/python benchmarks/write_docs.py

clean:
	rm -rf $(VENV)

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
