# shellcheck shell=bash disable=SC2154
# Validates what deploy/ holds, and installs what tests/deployment and tests/monitoring run it with.
step "Deployment and monitoring files"
need_packages haproxy iproute2 openssl prometheus systemd
"$venv/bin/pip" install --quiet --disable-pip-version-check -r tests/deployment/requirements.txt
need_conda_packages docker-compose=5.5.1 kubernetes-helm=4.2.0

promtool check config --lint-fatal deploy/prometheus/{prometheus,cluster}.yml
promtool test rules deploy/prometheus/alerts.test.yml
helm lint --strict deploy/helm/roomhub --values deploy/helm/example-values.yaml
helm lint --strict deploy/helm/roomhub --values deploy/helm/cluster-values.yaml
