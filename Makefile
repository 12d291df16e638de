PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

# These tests need neither PyTorch nor outside data, and reach every layer.
QUICK = tests/lcn/test_text.py tests/runs/test_decide.py tests/runs/test_migrations.py

.PHONY: demo test test-wheel lint

demo: $(VENV)/.installed
	$(BIN)/credax demo

test: lint
	$(BIN)/pytest -n 2 --dist loadfile

# As a user gets it: the wheel, the newest packages that pip picks, and no checkout beside it.
# The demo must use its models unless the hub refuses them. Random weights run in any case.
test-wheel:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(PYTHON) -m venv "$$scratch/venv"; \
	"$$scratch/venv/bin/pip" install --quiet --no-compile '.[hanabi]' pytest hypothesis; \
	cp -r tests benchmarks pyproject.toml "$$scratch"; cd "$$scratch"; \
	venv/bin/credax demo >demo.txt 2>&1 || { cat demo.txt; exit 1; }; \
	grep -E 'scored by|could not be downloaded .*HfHubHTTPError' demo.txt || { cat demo.txt; exit 1; }; \
	venv/bin/python -m benchmarks.accelerator; \
	venv/bin/pytest --quiet $(QUICK)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	touch $@ $(VENV)/.installed
