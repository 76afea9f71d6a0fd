#!/usr/bin/env bash
# Installs from a wheel and from a git URL, outside the checkout, and uses each as a user would.
# Each takes another Python where the machine has it, and the versions that pip would choose today.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export AIRFLOW_HOME=$work/airflow AIRFLOW__CORE__LOAD_EXAMPLES=false UV_PYTHON_DOWNLOADS=never
unset PYTHONPATH PYTHONDONTWRITEBYTECODE

python_like() {
  "$UV" python find --system "$1" 2>/dev/null \
    || compgen -G "${PYENV_ROOT:-$HOME/.pyenv}/versions/$1.*/bin/python" | tail -n 1 | grep . \
    || echo "$checkout/.venv/bin/python"
}

check() {
  local name=$1 python=$2 requirement=$3 bin=$work/$1/bin
  "$UV" venv --quiet --python "$python" "$name"
  "$UV" pip install --quiet --python "$bin/python" "$requirement"
  printf 'id,city\n1,Oslo\n2,Lima\n' >trips.csv
  "$bin/airflow-tfrecord" build trips --version 1.0.0 --data-dir "$name-data" --split train=trips.csv --workers 2 >/dev/null
  "$bin/airflow-tfrecord" head "$name-data/trips/1.0.0" | grep '"city": "Lima"' >/dev/null
  "$bin/airflow" providers list --output json | grep '"airflow-tfrecord"' >/dev/null
  "$bin/python" - "$name-data" <<'PYTHON'
import sys
from importlib.resources import files

import tensorflow_datasets as tfds

assert files("airflow_tfrecord").joinpath("py.typed").is_file()
assert files("airflow_tfrecord.ui").joinpath("templates/style.css").is_file()
assert len(list(tfds.builder_from_directory(f"{sys.argv[1]}/trips/1.0.0").as_dataset(split="train"))) == 2
PYTHON
  echo "Installed from $name, and used, on $("$bin/python" --version)."
}

# Each extra has to fit the constraints by itself.
for extra in $("$checkout/.venv/bin/python" -c 'import importlib.metadata as m; print(*m.metadata("airflow-tfrecord").get_all("Provides-Extra"))'); do
  "$UV" pip compile --quiet "$checkout/pyproject.toml" --python "$checkout/.venv/bin/python" --extra "$extra" \
    --constraint "$checkout/constraints.txt" >/dev/null
  echo "The extra $extra resolves."
done

"$UV" build --quiet --out-dir dist "$checkout"
check wheel "$(python_like 3.13)" dist/*.whl
check git "$(python_like 3.12)" "git+file://$checkout"
