#!/usr/bin/env bash
# Three scripted agents write release notes, using all four kinds of request. Half-way they are killed outright, and
# when they are started again the mission completes. Run it in the directory where `roomhub serve` is running.
set -euo pipefail

program=$(realpath "$(dirname "$0")/agent.py")
scratch=$(mktemp -d)
export ROOMHUB_HOME=$scratch/home HALF_WAY=$scratch/half-way
agents=()
kill_agents() {
  ((${#agents[@]} == 0)) || { kill -KILL "${agents[@]}" && wait "${agents[@]}"; } 2>/dev/null || true
  agents=()
}
trap 'kill_agents; rm -rf "$scratch"' EXIT

editor() { roomhub --as editor "$@"; }
start_agents() {
  for role in writer:writing reviewer:review editor:editing; do
    roomhub agent release --as "${role%:*}" --work --capabilities "${role#*:}" -- python3 "$program" "${role%:*}" &
    agents+=($!)
  done
}
wait_until() {
  for _ in $(seq 300); do
    if "$@"; then return; fi
    sleep 0.2
  done
  echo "Gave up waiting for: $*" >&2
  exit 1
}
is_over() { [[ $(editor mission list release --active --json) == '{"items":[]}' ]]; }

editor join "$(roomhub admin rooms create release --json | sed 's/.*"owner_invite":"\([^"]*\).*/\1/')"
for name in writer reviewer; do roomhub --as "$name" join "$(editor invite release 2>/dev/null)"; done

# A run is resumed without an admin only in a Git checkout that has not changed.
git init --quiet "$scratch/checkout"
cd "$scratch/checkout"
printf 'faster joins\nsigned receipts\n' >CHANGES
git add CHANGES
git -c user.name=example -c user.email=example@example.com -c commit.gpgSign=false commit --quiet -m "List the changes"

mission=$(editor mission create release "Write the release notes" --state 'version="2.0"' --no-side-effects --json |
  sed 's/.*"mission":"\([^"]*\).*/\1/')
start_agents
wait_until test -e "$HALF_WAY"
kill_agents
echo "--- Killed half-way"
editor mission show release "$mission"

start_agents
wait_until is_over
echo "--- Finished"
editor mission show release "$mission"
editor mission show release "$mission" p1 | grep '^Result:'
