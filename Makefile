PYTHON ?= python3
BIN := .venv/bin
UV := .venv/uv/bin/uv

.PHONY: demo test test-faults test-s3 test-slurm test-browser test-lowest lint benchmark

demo: .venv/installed
	$(BIN)/daskelm demo

test: .venv/installed-dev
	$(BIN)/pytest -n auto

test-faults: .venv/installed-dev
	$(BIN)/pytest -n auto tests/store/test_faults.py --kills 20

# Needs MinIO, on the PATH or where .ci/run puts it.
test-s3: .venv/installed-dev
	PATH="$$PWD/.venv/minio/bin:$$PATH" $(BIN)/pytest -m s3

test-slurm: .venv/installed-dev
	scripts/with-slurm $(BIN)/pytest -m slurm

test-browser: .venv/installed-browser
	$(BIN)/pytest -m browser

test-lowest: .venv/lowest/installed
	.venv/lowest/bin/pytest -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-benchmarks
	$(BIN)/python -m benchmarks.peers

# Any Python 3 can install uv, which installs the scientific stack several times as fast as pip.
$(UV):
	$(PYTHON) -m venv .venv/uv
	.venv/uv/bin/python -m pip install --quiet --disable-pip-version-check uv

# uv finds the Python that .python-version names, or else downloads it.
$(BIN)/python: | $(UV)
	$(UV) venv --quiet --allow-existing .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[$*]"
	touch $@

# The oldest versions that pyproject.toml allows, which the test tools may not then raise.
.venv/lowest/installed: pyproject.toml | $(UV)
	$(UV) venv --quiet --clear $(@D)
	$(UV) pip install --quiet --python $(@D) --resolution lowest-direct --editable ".[all]"
	$(UV) pip freeze --quiet --python $(@D) --exclude-editable > $(@D)/frozen.txt
	$(UV) pip install --quiet --compile-bytecode --python $(@D) --constraints $(@D)/frozen.txt --editable ".[dev]"
	touch $@
