# shellcheck shell=bash
# What test scripts share. They get the folder of the programs as their first argument.
set -euxo pipefail
PATH=$1:$PATH
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill 2>/dev/null || true; rm -rf "$work"' EXIT
cd "$work"
export XDG_CONFIG_HOME=$work/config # For the key file.
unset HALYARD_KEY HALYARD_KEY_FILE

# fails_with TEXT COMMAND...
fails_with() {
  if "${@:2}" 2>errors; then return 1; fi
  grep -F -- "$1" errors
}

# exits_with STATUS COMMAND...
exits_with() {
  local status=0
  "${@:2}" 2>errors || status=$?
  cat errors
  ((status == $1))
}

# eventually COMMAND...
eventually() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.05
  done
}

# has_all_ranks N FILE...: as test_rank prints them
has_all_ranks() {
  diff <(grep -h '^rank ' "${@:2}" | sort -k2n) <(seq -f "rank %g of $1" 0 $(($1 - 1)))
}

# unused_port SLOT: below those that the kernel hands out. Tests that run at once give different slots, up to 4.
unused_port() {
  local port
  while port=$((20000 + RANDOM % 2000 * 5 + $1)) && grep -q ":$(printf %04X $port) " /proc/net/{tcp,udp}*; do :; done
  echo $port
}
