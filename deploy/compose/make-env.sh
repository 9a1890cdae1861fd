#!/bin/sh
# Writes .env beside docker-compose.yml, with new random secrets.
set -eu
file=$(cd "$(dirname "$0")/../.." && pwd)/.env
if [ -e "$file" ]; then
  echo "$file exists and was left alone: without the master key in it, every room is lost." >&2
  exit 1
fi

umask 077
{
  echo "# single for one process, or cluster for three nodes."
  echo "COMPOSE_PROFILES=single"
  echo "# The origin that members dial. Logins and links work under no other."
  echo "ROOMHUB_PUBLIC_URL=http://127.0.0.1:8470"
  for name in ROOMHUB_MASTER_KEY ROOMHUB_ADMIN_TOKEN POSTGRES_PASSWORD NATS_PASSWORD GRAFANA_PASSWORD; do
    echo "$name=$(od -An -v -N32 -tx1 /dev/urandom | tr -d ' \n')"
  done
} >"$file"
echo "Wrote $file. Keep a copy elsewhere: without its master key, every room and backup is lost."
