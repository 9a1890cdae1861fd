# The hub with Postgres, Prometheus and Grafana. docs/deployment.md has more.
#
#   deploy/compose/make-env.sh
#   docker compose up --detach
name: roomhub

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

services:
  hub:
    <<: *service
    build: .
    environment:
      ROOMHUB_PUBLIC_URL: ${ROOMHUB_PUBLIC_URL:-http://127.0.0.1:8470}
      ROOMHUB_MASTER_KEY: ${ROOMHUB_MASTER_KEY:?run deploy/compose/make-env.sh}
      ROOMHUB_ADMIN_TOKEN: ${ROOMHUB_ADMIN_TOKEN:?run deploy/compose/make-env.sh}
      ROOMHUB_DATABASE_URL: postgres://roomhub@postgres/roomhub
      # Apart from the URL, in which some characters would need escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?run deploy/compose/make-env.sh}
      ROOMHUB_LOG_FORMAT: json
    ports:
      - "8470:8470"
      - "127.0.0.1:8471:8471"
    networks: [default, store]
    volumes:
      - hub:/var/lib/roomhub
    depends_on:
      postgres: {condition: service_healthy}
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    ulimits:
      nofile: 524288
    # Stopping in order can take 25 seconds.
    stop_grace_period: 40s

  postgres:
    <<: *service
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: roomhub
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/compose/make-env.sh}
    networks: [store]
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that sets up a new database answers on its socket and then stops.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=roomhub]
      interval: 5s
      start_period: 1m
    shm_size: 256mb
    stop_grace_period: 1m

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
    ports:
      - "127.0.0.1:9090:9090"
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    cap_drop: [ALL]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/compose/make-env.sh}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/service.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports:
      - "127.0.0.1:3000:3000"
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    cap_drop: [ALL]

networks:
  store: {internal: true}

volumes:
  hub:
  postgres:
  prometheus:
  grafana:
