# Each target sets up what it needs, in .venv. The machine needs Python and Rust.

PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml Cargo.toml Cargo.lock $(shell find src -name '*.rs')

.PHONY: example test test-libraries lint format docs bench clean
.NOTPARALLEL:

example: .venv/with-numpy
	$(BIN)/python examples/quickstart.py

test: .venv/with-test
	cargo test --locked
	$(BIN)/pytest --quiet --doctest-modules python
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

# After this, `make test` skips no test for want of a library.
test-libraries: .venv/with-test-all

lint: .venv/with-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	cargo fmt --check
	PYO3_PYTHON=$(CURDIR)/$(BIN)/python \
		cargo clippy --locked --all-targets --features python -- -D warnings

format: .venv/with-lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	cargo fmt

# To read the site, with its search: .venv/bin/mkdocs serve
docs: .venv/with-docs
	PATH="$(CURDIR)/$(BIN):$$PATH" mkdocs build

bench: .venv/with-bench
	$(BIN)/pytest --quiet benches/headline --benchmark-columns min,median,rounds \
		--chart docs/images/auc.svg $(ARGS)

clean:
	rm -rf .venv target dist site python/ctrmetrics/_core.*.so

$(BIN)/python:
	$(PYTHON) -m venv .venv

# A stamp for each set of extras. mypy reads the optional libraries, so lint needs them too.
.venv/with-test: EXTRAS := [test]
.venv/with-test-all: EXTRAS := [test-all]
.venv/with-lint: EXTRAS := [test,lint]
.venv/with-docs: EXTRAS := [docs]
.venv/with-bench: EXTRAS := [bench]
.venv/with-%: $(SOURCES) | $(BIN)/python
	@echo "Building ctrmetrics$(EXTRAS) into .venv; the first build takes a few minutes."
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".$(EXTRAS)"
	@touch $@
