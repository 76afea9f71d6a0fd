PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
AIRFLOW2 := .venv/airflow2
AIRFLOW30 := .venv/airflow30
SEAWEEDFS := .venv/seaweedfs/bin/weed
MYSQL := .venv/mysql/bin/mysqld
MYSQL_PROVIDER := .venv/mysql-provider
CONDA ?= micromamba
PROCESSES ?= 2
EXTRAS := $(addprefix --extra ,amazon audio avro dask delta google iceberg postgres text)
WITH_AIRFLOW := $(addprefix tests/system/,test_celery.py test_page_with_fab.py test_backfill.py test_scheduler.py test_page.py)
ON_AIRFLOW30 := tests/system/test_airflow30.py
ON_MYSQL := tests/system/test_mysql.py
SYSTEM_TESTS := $(addprefix system-,airflow rest seaweedfs airflow30 installing airflow2 mysql)

.PHONY: install demo test test-system $(SYSTEM_TESTS) lint manual format benchmark benchmark-scale benchmark-page constraints

# Where Python is told to write no bytecode, every task and worker would compile the package again.
install: $(INSTALLED)
	@$(BIN)/python -m compileall -q airflow_tfrecord

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

# Without bytecode, importing Beam or Airflow takes three times as long.
$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt \
		--editable . --requirement pyproject.toml $(EXTRAS) --group dev
	touch $@

# Airflow 2 does not run on Python 3.13.
$(AIRFLOW2)/.installed: pyproject.toml constraints-airflow2.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python '>=3.11,<3.13' --no-python-downloads $(AIRFLOW2)
	$(BIN)/uv pip install --quiet --python $(AIRFLOW2)/bin/python \
		--constraint constraints-airflow2.txt --editable . --group airflow2
	touch $@

$(AIRFLOW30)/.installed: pyproject.toml constraints-airflow30.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python '>=3.11,<3.13' --no-python-downloads $(AIRFLOW30)
	$(BIN)/uv pip install --quiet --python $(AIRFLOW30)/bin/python \
		--constraint constraints-airflow30.txt --editable . --group airflow30
	touch $@

$(SEAWEEDFS): | $(BIN)/uv
	$(CONDA) create --yes --quiet --prefix $(CURDIR)/.venv/seaweedfs --channel conda-forge 'seaweedfs>=4.18'

$(MYSQL): | $(BIN)/uv
	$(CONDA) create --yes --quiet --prefix $(CURDIR)/.venv/mysql --channel conda-forge mysql-server

# Without its dependencies, as mysqlclient has to be compiled. PyMySQL stands in for that.
$(MYSQL_PROVIDER): | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --target $@ 'apache-airflow-providers-mysql>=6.7,<7'

demo: install
	@PATH="$(CURDIR)/$(BIN):$$PATH" bash dags/demo.sh

test: install
	$(BIN)/pytest --numprocesses $(PROCESSES) --dist worksteal --ignore tests/system

# Two parts at a time, the longest first. If make was given --jobs, they wait in its queue.
test-system: install
	$(MAKE) --no-print-directory $(if $(findstring jobserver,$(MAKEFLAGS)),,--jobs 2) \
		--output-sync=target --keep-going $(SYSTEM_TESTS)

system-airflow:
	$(BIN)/pytest $(WITH_AIRFLOW)

system-rest:
	$(BIN)/pytest tests/system $(addprefix --ignore ,$(WITH_AIRFLOW) $(ON_AIRFLOW30) $(ON_MYSQL))

system-seaweedfs: $(SEAWEEDFS)
	$(BIN)/pytest --seaweedfs $(SEAWEEDFS) $(filter-out tests/system/,$(wildcard tests/[a-z]*/)) tests/system/test_faults.py

system-airflow30: $(AIRFLOW30)/.installed
	$(BIN)/pytest $(ON_AIRFLOW30)

system-airflow2: $(AIRFLOW2)/.installed
	env -u PYTHONDONTWRITEBYTECODE $(AIRFLOW2)/bin/pytest tests/operators tests/system/test_dags_test.py

system-mysql: $(MYSQL) $(MYSQL_PROVIDER)
	PATH="$$PATH:$(CURDIR)/$(dir $(MYSQL))" PYTHONPATH=$(MYSQL_PROVIDER) $(BIN)/pytest $(ON_MYSQL)

system-installing:
	UV=$(CURDIR)/$(BIN)/uv bash tests/system/installing.sh

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(MAKE) --no-print-directory manual

manual: install
	$(BIN)/mkdocs build --strict

format: install
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

benchmark: install
	$(BIN)/python -m compileall -q benchmarks
	$(BIN)/python -m benchmarks $(CASES)

benchmark-page: install
	$(BIN)/python -m benchmarks.page

benchmark-scale: install
	$(BIN)/python -m compileall -q benchmarks
	$(BIN)/python -m benchmarks.scale $(CASES)

constraints: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt
	$(BIN)/uv pip compile --quiet pyproject.toml --group airflow2 --python-version 3.11 \
		--no-header --no-annotate --output-file constraints-airflow2.txt
	$(BIN)/uv pip compile --quiet pyproject.toml --group airflow30 --python-version 3.11 \
		--no-header --no-annotate --output-file constraints-airflow30.txt
