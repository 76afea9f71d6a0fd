# Airflow with PostgreSQL and a GCS emulator, to try the example DAGs on one's own machine.
# Nothing here asks for a password, so every port is on loopback.
name: airflow-tfrecord

services:
  postgres:
    image: postgres:16
    environment:
      POSTGRES_USER: airflow
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=airflow]
      interval: 2s
      retries: 30

  gcs:
    build: .
    command: [python, -m, gcp_storage_emulator, start, --host=0.0.0.0, --port=9023, --in-memory, --default-bucket=lake]
    ports: ["127.0.0.1:9023:9023"]

  airflow:
    build: .
    depends_on:
      postgres: {condition: service_healthy}
      gcs: {condition: service_started}
    # The key that encrypts Connections is made once, and lasts as long as the database does.
    command:
      - sh
      - -c
      - >-
        test -s /keys/fernet || (umask 077 && head -c 32 /dev/urandom | basenc --base64url >/keys/fernet)
        && exec airflow standalone
    environment:
      AIRFLOW__CORE__FERNET_KEY_CMD: cat /keys/fernet
      AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow@postgres/airflow
      AIRFLOW__CORE__DAGS_FOLDER: /dags
      AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
      AIRFLOW__CORE__LOAD_EXAMPLES: "false"
      AIRFLOW__CORE__PARALLELISM: "4"
      AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS: "true"
      # TensorFlow cannot read from the emulator, so the examples that train need a folder.
      AIRFLOW__TFRECORD__DATA_DIR: ${TFRECORD_DATA_DIR:-/data}
      AIRFLOW__TFRECORD__RUNNER: ${TFRECORD_RUNNER:-local}
      AIRFLOW__TFRECORD__BEAM_OPTIONS: '{"dask_client_address": "tcp://dask-scheduler:8786"}'
      STORAGE_EMULATOR_HOST: http://gcs:9023
      NO_GCE_CHECK: "true"
    volumes: [./dags:/dags:ro, data:/data, keys:/keys]
    ports: ["127.0.0.1:8080:8080"]

  # With "--profile dask". To send jobs there, start Airflow with TFRECORD_RUNNER=DaskRunner.
  dask-scheduler:
    build: .
    profiles: [dask]
    command: [dask, scheduler, --no-dashboard]

  dask-worker:
    build: .
    profiles: [dask]
    depends_on: [dask-scheduler]
    command: [dask, worker, "tcp://dask-scheduler:8786", --nthreads=1, --no-dashboard]
    deploy: {replicas: 2}
    environment:
      DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED: "false"
      STORAGE_EMULATOR_HOST: http://gcs:9023
      NO_GCE_CHECK: "true"
    volumes: [./dags:/dags:ro, data:/data]

volumes:
  postgres:
  data:
  keys:
