PYTHON ?= python3
# A requirement such as torch==2.16.0, to install before pip would choose the newest build.
TORCH ?=
BIN := .venv/bin
# Where test-arm keeps its emulator, its aarch64 Python and their compiled kernels.
ARM_BUILD ?= build/arm
# The Python whose runs test-arm compares with. It needs gnsswatch installed.
NATIVE_PYTHON ?= $(BIN)/python
# The Python that Debian builds SoapySDR's binding for.
SYSTEM_PYTHON ?= /usr/bin/python3

.PHONY: demo test test-soapy test-arm lint model

demo: .venv/core-installed
	$(BIN)/gnsswatch demo

# Each worker has a core, so a library's own threads would only spin.
test: .venv/dev-installed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4

test-soapy: build/soapy/installed
	PYTHONPATH=/usr/lib/python3/dist-packages build/soapy/bin/python -c 'import SoapySDR'
	build/soapy/bin/pytest -q tests/live/test_radios.py -k 'soapy or hackrf'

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

build/soapy/installed: pyproject.toml
	$(SYSTEM_PYTHON) -m venv build/soapy
	build/soapy/bin/pip install --quiet --editable . pytest
	touch $@
