#!/usr/bin/env bash
# usage: perftest.sh PEERS_DIR KIND BYTES...
# ucx_perftest's microseconds a message between two processes, in UCX's default settings.
set -euo pipefail
perftest=$1/bin/ucx_perftest kind=$2
trap 'jobs -p | xargs -r kill 2>/dev/null || true' EXIT
port=$((20000 + $$ % 10000))

printf '%-10s%10s%12s\n' test bytes us
for test in tag_lat tag_bw; do
  for bytes in "${@:3}"; do
    port=$((port + 1))
    "$perftest" -p $port >/dev/null &
    until grep -qi ":$(printf %04x $port) [0:]* 0A" /proc/net/tcp; do
      kill -0 $!
      sleep 0.02
    done
    steps=$((bytes > 65536 ? 200 : 2000))
    "$perftest" 127.0.0.1 -p $port -t $test -m "$kind" -s "$bytes" -n $steps -w 20 -f -v |
      awk -F, -v test=$test -v bytes="$bytes" '$1 + 0 > 0 { printf "%-10s%10d%12.2f\n", test, bytes, $4 }'
    wait $!
  done
done
