PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
EXTRAS := --extra amazon --extra google

.PHONY: install demo test test-system lint format benchmark constraints

install: $(INSTALLED)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

# Without bytecode, importing Beam or Airflow takes three times as long.
$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt \
		--editable '.[amazon,google]' --group dev
	touch $@

demo: install
	@PATH="$(CURDIR)/$(BIN):$$PATH" bash dags/demo.sh

test: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal --ignore tests/system

test-system: install
	$(BIN)/pytest tests/system

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

benchmark: install
	$(BIN)/python -m compileall -q airflow_tfrecord benchmarks
	$(BIN)/python -m benchmarks $(CASES)

constraints: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml $(EXTRAS) --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt
