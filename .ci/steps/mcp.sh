# shellcheck shell=bash disable=SC2154
step "The official MCP client"
"$venv/bin/pip" install --quiet --disable-pip-version-check -r tests/agents/requirements.txt
