# shellcheck shell=bash disable=SC2154
step "JavaScript"
npm ci --no-audit --no-fund --loglevel error
npm run --silent check

step "A browser, for the room's page and the console"
need_packages chromium
"$venv/bin/pip" install --quiet --disable-pip-version-check -r tests/browser/requirements.txt

step "Types of the Python example"
"$venv/bin/pip" install --quiet --disable-pip-version-check mypy==2.5.0
"$venv/bin/mypy" --strict --cache-dir /dev/null examples
