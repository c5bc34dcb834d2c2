#!/usr/bin/env bash
# usage: instructions.sh BIN [DIR]
# Prints the instructions of each operation in instructions.cpp. DIR keeps callgrind's profiles.
set -euo pipefail

bin=$1
profiles=${2:-}
if [[ -z $profiles ]]; then
  profiles=$(mktemp -d)
  trap 'rm -rf "$profiles"' EXIT
fi
mkdir -p "$profiles"

# Rank 1 must not sleep, or rank 0 would at times pay for waking it. UCX's hooks rewrite code,
# which valgrind does not notice.
HALYARD_SPIN=60s UCX_MEM_MMAP_HOOK_MODE=none "$bin/halyard-run" -n 2 \
  valgrind --quiet --tool=callgrind --collect-atstart=no \
  --callgrind-out-file="$profiles/rank%q{PMI_RANK}" "$bin/instructions"

# Of an operation's blocks, the cheapest counts: it has no first use in it, and no late peer.
awk '/^desc: Trigger: Client Request:/ { name = $5; steps = $6 }
  /^totals:/ {
    if (!(name in least)) order[count++] = name
    if (!(name in least) || $2 / steps < least[name]) least[name] = $2 / steps
  }
  END { for (i = 0; i < count; ++i) printf "%-14s %5.0f\n", order[i], least[order[i]] }' \
  <(printf '%s\0' "$profiles"/rank0.* | sort --zero-terminated --version-sort | xargs --null cat)
