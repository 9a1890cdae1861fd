# The hub with Postgres, Prometheus and Grafana. docs/deployment.md has more.
#
#   deploy/compose/make-env.sh
#   docker compose up --detach
#
# COMPOSE_PROFILES in .env is `single` for one process, or `cluster` for three nodes, NATS and a load balancer.
name: roomhub

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-hub: &hub
  <<: *service
  build: .
  environment: &settings
    ROOMHUB_PUBLIC_URL: ${ROOMHUB_PUBLIC_URL:-http://127.0.0.1:8470}
    ROOMHUB_MASTER_KEY: ${ROOMHUB_MASTER_KEY:?run deploy/compose/make-env.sh}
    ROOMHUB_ADMIN_TOKEN: ${ROOMHUB_ADMIN_TOKEN:?run deploy/compose/make-env.sh}
    ROOMHUB_DATABASE_URL: postgres://roomhub@postgres/roomhub
    # Apart from the URL, in which some characters would need escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?run deploy/compose/make-env.sh}
    ROOMHUB_LOG_FORMAT: json
  depends_on:
    postgres: {condition: service_healthy}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  ulimits:
    nofile: 524288
  # Stopping in order can take 36 seconds.
  stop_grace_period: 40s

x-node: &node
  <<: *hub
  profiles: [cluster]
  environment: &node-settings
    <<: *settings
    ROOMHUB_NATS_URL: nats://roomhub:${NATS_PASSWORD:?run deploy/compose/make-env.sh}@nats
    ROOMHUB_TRUSTED_PROXY: &balancer 172.30.85.2
  depends_on:
    postgres: {condition: service_healthy}
    nats: {condition: service_started}

x-prometheus: &prometheus
  <<: *service
  image: prom/prometheus:v3.5.0
  ports:
    - "127.0.0.1:9090:9090"
  volumes:
    - ./deploy/prometheus:/etc/prometheus:ro
    - prometheus:/prometheus
  cap_drop: [ALL]

services:
  hub:
    <<: *hub
    profiles: [single]
    ports:
      - "8470:8470"
      - "127.0.0.1:8471:8471"
    networks: [default, store]
    volumes:
      - hub:/var/lib/roomhub

  # The nodes' addresses are fixed, because HAProxy looks a name up only when it starts.
  node-1:
    <<: *node
    environment: {<<: *node-settings, ROOMHUB_NODE_NAME: node-1}
    networks: {default: {}, store: {}, nodes: {ipv4_address: &node-1 172.30.85.3}}
    volumes: ["node-1:/var/lib/roomhub"]

  node-2:
    <<: *node
    environment: {<<: *node-settings, ROOMHUB_NODE_NAME: node-2}
    networks: {default: {}, store: {}, nodes: {ipv4_address: &node-2 172.30.85.4}}
    volumes: ["node-2:/var/lib/roomhub"]

  node-3:
    <<: *node
    environment: {<<: *node-settings, ROOMHUB_NODE_NAME: node-3}
    networks: {default: {}, store: {}, nodes: {ipv4_address: &node-3 172.30.85.5}}
    volumes: ["node-3:/var/lib/roomhub"]

  balancer:
    <<: *service
    profiles: [cluster]
    image: haproxy:3.2-alpine
    # It starts as root, and then serves as the user haproxy.
    user: root
    command: [haproxy, -f, /usr/local/etc/haproxy/haproxy.cfg, -f, /usr/local/etc/haproxy/cluster.cfg]
    environment: {BACKEND: nodes, PLAIN_PORT: "8470", NODE_1: *node-1, NODE_2: *node-2, NODE_3: *node-3}
    ports:
      - "8470:8470"
      - "127.0.0.1:8471:8471"
    networks:
      nodes: {ipv4_address: *balancer}
    volumes:
      - ./deploy/haproxy:/usr/local/etc/haproxy:ro
    ulimits:
      nofile: 524288

  nats:
    <<: *service
    profiles: [cluster]
    image: nats:2.11-alpine
    command: [nats-server, --config, /etc/nats/roomhub.conf]
    environment:
      # NATS parses a variable's value, and without the quotes would take one that begins with a digit for a number.
      NATS_PASSWORD: '"${NATS_PASSWORD:?run deploy/compose/make-env.sh}"'
    networks: [store]
    volumes:
      - ./deploy/compose/nats.conf:/etc/nats/roomhub.conf:ro
    user: nobody
    read_only: true
    cap_drop: [ALL]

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
    <<: *prometheus
    profiles: [single]
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d

  cluster-prometheus:
    <<: *prometheus
    profiles: [cluster]
    command:
      - --config.file=/etc/prometheus/cluster.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
    networks:
      default: {aliases: [prometheus]}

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
  nodes:
    ipam:
      config:
        - {subnet: 172.30.85.0/28, ip_range: 172.30.85.8/29}

volumes:
  hub:
  node-1:
  node-2:
  node-3:
  postgres:
  prometheus:
  grafana:
