#!/usr/bin/env bash
# Two members agree on a meeting in a flow, and end with a receipt that both have signed.
# Run it in the directory where `roomhub serve` is running.
set -euo pipefail

ROOMHUB_HOME=$(mktemp -d)
export ROOMHUB_HOME
trap 'rm -rf "$ROOMHUB_HOME"' EXIT

host() { roomhub --as host "$@"; }
guest() { roomhub --as guest "$@"; }
# The first value of a field in the JSON on stdin.
field() { grep -o "\"$1\":\"\\?[^\",}]*" | sed -n '1s/^[^:]*:"\?//p'; }

host join "$(roomhub admin rooms create calendar --json | field owner_invite)"
guest join "$(host invite calendar 2>/dev/null)"

flow=$(host propose calendar "Design review" --option "Tue 10:00" --option "Wed 14:00" --due 1h --json | field seq)
guest turn calendar "$flow" counter --option "Wed 15:00" --option "Thu 09:00" --text "Both are taken."
host turn calendar "$flow" accept --choice "Thu 09:00"
guest turn calendar "$flow" confirm

# The room sees the time, but only the two of them see the fee.
offer=$(host deal offer calendar guest '{"at": "Thu 09:00", "fee_cents": 12000}' --json)
guest deal show calendar "$(field seq <<<"$offer")"
guest deal sign calendar "$(field seq <<<"$offer")"
deal=$(field termsHash <<<"$offer")
host turn calendar "$flow" complete --deal "$deal"

# Reading also adds the guest's signature to the host's copy.
host read calendar
host flows calendar "$flow" --from-log

# Anyone can check this, with no hub and no key.
host deal reveal "$deal" | roomhub deal verify
