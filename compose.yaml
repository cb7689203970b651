# docker compose up --detach --wait. See docs/howto/deploy.md.
name: dropless

x-container: &container
  user: "999:999"
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 40s
  logging:
    driver: local

x-settings: &settings
  DROPLESS_DIR: /stack
  DROPLESS_NETWORK_HOST: ${DROPLESS_NETWORK_HOST:-localhost}
  DROPLESS_NETWORK_OTHER_HOSTS: broker,ingest,${DROPLESS_NETWORK_OTHER_HOSTS:-}
  DROPLESS_NETWORK_BIND: 0.0.0.0
  DROPLESS_MQTT_HOST: broker
  DROPLESS_KAFKA_HOST: kafka
  DROPLESS_POSTGRES_HOST: postgres
  DROPLESS_API_BIND: 0.0.0.0
  DROPLESS_MONITOR_METRICS_BIND: 0.0.0.0
  DROPLESS_MONITOR_SERVICES_BY_NAME: "true"
  DROPLESS_PROMETHEUS_BIND: 0.0.0.0
  DROPLESS_GRAFANA_BIND: 0.0.0.0

x-dropless: &dropless
  <<: *container
  image: dropless:0.1.0
  pull_policy: never
  environment: *settings
  volumes: ["stack:/stack"]

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 3
  start_period: 120s

x-after-setup: &after-setup
  setup: {condition: service_completed_successfully}
x-after-database: &after-database
  migrate: {condition: service_completed_successfully}
x-after-kafka: &after-kafka
  kafka: {condition: service_healthy}

services:
  # Generates the secrets once, and each server's files every time.
  setup:
    <<: *dropless
    build: .
    pull_policy: build
    restart: "no"
    command: [python, -m, stack.compose, configure]
    volumes:
      - stack:/stack
      - kafka:/stack/data/kafka
      - postgres:/stack/data/postgres
      - prometheus:/stack/data/prometheus
      - grafana:/stack/data/grafana

  kafka:
    <<: *container
    image: apache/kafka:4.3.2
    entrypoint: [sh, /stack/data/kafka/start]
    environment:
      CLASSPATH: /opt/kafka/libs/*
    volumes: ["kafka:/stack/data/kafka"]
    depends_on: *after-setup
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/9092"]

  postgres:
    <<: *container
    image: postgres:17.6-trixie
    command: [postgres, -c, config_file=/stack/data/postgres/postgresql.conf]
    environment:
      PGDATA: /stack/data/postgres/cluster
      POSTGRES_PASSWORD_FILE: /stack/data/postgres/password
      POSTGRES_INITDB_ARGS: --auth=scram-sha-256 --encoding=UTF8 --locale=C
    volumes: ["postgres:/stack/data/postgres"]
    depends_on: *after-setup
    healthcheck:
      <<: *health
      # Over TCP, which stays closed while the image makes a new cluster.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5442, --username=postgres]

  migrate:
    <<: *dropless
    restart: "no"
    command: [python, -m, stack.compose, migrate]
    depends_on:
      postgres: {condition: service_healthy}

  # Mosquitto, and the service that keeps its logins and certificate.
  broker:
    <<: *dropless
    command: [dropless, run, broker]
    ports: ["${DROPLESS_NETWORK_BIND:-127.0.0.1}:8883:8883"]
    ulimits:
      nofile: 262144
    depends_on: *after-database
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:9470/health"]

  bridge:
    <<: *dropless
    command: [dropless, run, bridge]
    depends_on:
      <<: *after-kafka
      broker: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:9471/health"]

  ingest:
    <<: *dropless
    command: [dropless, run, ingest]
    ports: ["${DROPLESS_NETWORK_BIND:-127.0.0.1}:8080:8080"]
    depends_on:
      writer: {condition: service_healthy}  # It makes the topics.
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:9472/health"]

  writer:
    <<: *dropless
    command: [dropless, run, writer]
    depends_on:
      <<: [*after-database, *after-kafka]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:9480/health"]

  api:
    <<: *dropless
    command: [dropless, run, api]
    ports: ["127.0.0.1:8000:8000"]
    depends_on: *after-database
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:9473/health"]

  monitor:
    <<: *dropless
    command: [dropless, run, monitor]
    depends_on:
      <<: [*after-database, *after-kafka]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:9474/health"]

  prometheus:
    <<: *container
    image: prom/prometheus:v3.5.0
    entrypoint: [sh, /stack/data/prometheus/start]
    volumes: ["prometheus:/stack/data/prometheus"]
    ports: ["127.0.0.1:9475:9475"]
    depends_on: *after-setup
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO-, "http://127.0.0.1:9475/-/ready"]

  grafana:
    <<: *container
    image: grafana/grafana:12.1.1
    entrypoint: [sh, /stack/data/grafana/start]
    environment:
      # The image's own values would override grafana.ini.
      GF_PATHS_DATA: /stack/data/grafana/data
      GF_PATHS_LOGS: /stack/data/grafana/logs
      GF_PATHS_PLUGINS: /stack/data/grafana/plugins
      GF_PATHS_PROVISIONING: /stack/data/grafana/provisioning
    volumes: ["grafana:/stack/data/grafana"]
    ports: ["127.0.0.1:3300:3300"]
    depends_on:
      <<: *after-database
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:3300/api/health"]

  simulator:
    <<: *dropless
    profiles: [simulator]
    command: [dropless, simulate, --devices, "20"]
    environment:
      <<: *settings
      DROPLESS_NETWORK_HOST: broker
    depends_on:
      bridge: {condition: service_healthy}
      ingest: {condition: service_healthy}

volumes:
  stack:
  kafka:
  postgres:
  prometheus:
  grafana:
