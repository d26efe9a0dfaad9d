PYTHON ?= python3
# A requirement such as torch==2.13.0, to install before pip would choose the newest build.
TORCH ?=
BIN := .venv/bin
# Where test-arm keeps its emulator, its aarch64 Python and their compiled kernels.
ARM_BUILD ?= build/arm
# The Python whose runs test-arm compares with. It needs gnsswatch installed.
NATIVE_PYTHON ?= $(BIN)/python

.PHONY: demo test test-arm lint model

demo: .venv/core-installed
	$(BIN)/gnsswatch demo

# Each worker has a core, so a library's own threads would only spin.
test: .venv/dev-installed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4

test-arm: $(if $(filter $(BIN)/python,$(NATIVE_PYTHON)),.venv/core-installed)
	tests/arm/install '$(ARM_BUILD)' '$(NATIVE_PYTHON)'
	tests/arm/run '$(ARM_BUILD)' '$(NATIVE_PYTHON)'

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

model: .venv/core-installed
	$(BIN)/python -m gnsswatch.training.shipped

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/pip
	$(if $(TORCH),$(BIN)/pip install --quiet '$(TORCH)')
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/core-installed
