# shellcheck shell=bash disable=SC2154
step "Schemathesis, to hold the admin API against its OpenAPI document"
"$venv/bin/pip" install --quiet --disable-pip-version-check -r tests/service/requirements.txt
