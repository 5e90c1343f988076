# Every target sets up what it needs. To choose the interpreter: make test PYTHON=python3.13
PYTHON ?= python3
VENV ?= .venv
PINS ?= constraints/pinned.txt

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint $(PINS) --editable
PYTEST := OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile
RESOLVE := $(BIN)/uv pip compile pyproject.toml --quiet --extra dev --universal \
	--python-version 3.11 --no-header --no-annotate --upgrade

.PHONY: demo test test-slow test-lowest lint gallery pins

demo: $(VENV)/.installed
	$(BIN)/lssvm-sweep run kernel-table

test: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow"

# Kill campaigns, S3, a batch system, installs, notebooks and the larger statistical checks.
test-slow: $(VENV)/.installed-dev
	$(PYTEST) -m slow

# The quick tests, on the oldest versions that pyproject.toml allows. Not all have wheels
# for Pythons after 3.13.
test-lowest:
	$(MAKE) test VENV=.venv-lowest PINS=constraints/lowest.txt

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Runs the Python blocks of the page itself, so that its figures are those of its lines.
gallery: $(VENV)/.installed
	mkdir -p build/gallery docs/gallery
	sed -n '/^```python/,/^```$$/p' docs/gallery.md | grep -v '^```' > build/gallery/draw.py
	cd build/gallery && $(abspath $(BIN))/python draw.py
	cp build/gallery/*.png docs/gallery

pins: $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(RESOLVE) --output-file constraints/pinned.txt
	sed -n '/^dependencies/,/^s3 =/s/^.*"\([a-z0-9-]*\)\(\[.*\]\)\{0,1\}>=\([0-9.]*\)".*/\1==\3/p' \
		pyproject.toml | $(RESOLVE) --constraint - --output-file constraints/lowest.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml $(PINS) | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: pyproject.toml $(PINS) | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/.installed
