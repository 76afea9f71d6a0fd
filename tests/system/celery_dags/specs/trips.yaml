name: trips
version: "{{ dag_run.conf.version }}"
splits:
  train: {kind: csv, path: "{{ dag_run.conf.path }}"}
