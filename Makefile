# Each target sets up what it needs in .venv. Only Python 3.11+ and make are required.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt

# Packages are installed without bytecode, so each process would otherwise compile them again.
unexport PYTHONDONTWRITEBYTECODE

RELEASE := 03c2ba7

.PHONY: demo test docs check-wheel check-release benchmarks

demo: .venv/core.stamp
	$(BIN)/bmigym demo $(ARGS)

# The compiled code is built afresh, so that the tests never pass on a stale cache.
test: .venv/dev.stamp docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	rm -rf .venv/test-cache
	BMIGYM_CACHE_DIR=$(CURDIR)/.venv/test-cache OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
		$(BIN)/pytest --quiet --numprocesses 2 --dist loadfile $(ARGS)

docs: .venv/dev.stamp
	$(BIN)/mkdocs build

check-wheel: .venv/dev.stamp
	bash .ci/check-install wheel

# The released manual's Python blocks and examples, run by the released test on today's code.
check-release: .venv/dev.stamp
	rm -rf .venv/release
	git archive --prefix .venv/release/ $(RELEASE) README.md docs examples \
		tests/conftest.py tests/test_manual.py | tar -x
	$(BIN)/pytest --quiet .venv/release/tests/test_manual.py -k runs $(ARGS)

benchmarks: .venv/dev.stamp
	$(INSTALL) --editable ".[peers]"
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# FALCON's interface is tested without the dozens of packages that download its data.
.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	$(INSTALL) --no-deps falcon-challenge
	touch $@ .venv/core.stamp
