# Puts HAProxy on port 443 before the hub, or moves a cluster's balancer there. No plain port is then public. In .env:
#
#   COMPOSE_FILE=docker-compose.yml:deploy/compose/tls.yml
#   ROOMHUB_PUBLIC_URL=https://rooms.example.com
#   TLS_PEM=/path/to/chain-and-key.pem
services:
  hub:
    environment:
      ROOMHUB_PUBLIC_URL: ${ROOMHUB_PUBLIC_URL:?set it in .env to the https URL that members dial}
      ROOMHUB_TRUSTED_PROXY: &edge 172.30.84.0/28
    ports: !override
      - "127.0.0.1:8471:8471"
    networks:
      # Fixed, because HAProxy looks a name up only when it starts.
      edge: {ipv4_address: 172.30.84.2}

  proxy:
    profiles: [single]
    image: haproxy:3.2-alpine
    restart: unless-stopped
    security_opt: ["no-new-privileges:true"]
    logging: {driver: local}
    # It reads the key as root, and then serves as the user haproxy.
    user: root
    environment:
      HUB_ADDRESS: 172.30.84.2:8470
      TLS_PEM: /run/secrets/roomhub.pem
    ports:
      - "443:443"
    networks: [edge]
    volumes:
      - ./deploy/haproxy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    secrets: [roomhub.pem]
    ulimits:
      nofile: 524288

  balancer:
    environment:
      PLAIN_PORT: !reset null
      TLS_PEM: /run/secrets/roomhub.pem
    ports: !override
      - "443:443"
      - "127.0.0.1:8471:8471"
    secrets: [roomhub.pem]

networks:
  edge:
    ipam:
      config:
        - {subnet: *edge, ip_range: 172.30.84.8/29}

secrets:
  roomhub.pem:
    file: ${TLS_PEM:?set it in .env to a file with the certificate chain and its key}
