PYTHON ?= python3
BIN := .venv/bin
OUT ?= out
# Further options for simulate, train and tune, as in `make train ARGS=--gpu`.
ARGS ?=

.PHONY: install demo test lint simulate train tune

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/trident demo --out $(OUT)/demo

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

simulate: install
	$(BIN)/trident simulate --conditions paper --out $(OUT)/paper-data $(ARGS)

train: install
	$(BIN)/python -m experiments.train --dataset $(OUT)/paper-data --out $(OUT)/paper-run $(ARGS)

tune:
	$(MAKE) simulate ARGS='$(filter --gpu --tpu,$(ARGS))'
	$(BIN)/trident tune $(OUT)/paper-data --model paper --out $(OUT)/paper-study $(ARGS)
