PYTHON ?= python3
BIN := .venv/bin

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

# In an environment of its own, with the oldest versions that pyproject.toml allows.
test-lowest: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --resolution lowest-direct --editable ".[all]"
	$(BIN)/uv pip install --quiet --python .venv/lowest --editable ".[dev]"
	.venv/lowest/bin/pytest -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-benchmarks
	$(BIN)/python -m benchmarks.peers

# uv installs the scientific stack several times as fast as pip.
$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[$*]"
	touch $@
