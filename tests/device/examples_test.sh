#!/usr/bin/env bash
# usage: examples_test.sh BIN_DIR
# It prints no time, because the driver may be the stand-in.
export LSAN_OPTIONS=intercept_tls_get_addr=0:fast_unwind_on_malloc=0:malloc_context_size=6:suppressions=${0%/*}/ucx_leaks.txt
# shellcheck source=tests/support/script.sh
source "$(dirname "$0")/../support/script.sh"

plate=(--size 37 --steps 60)
heat --memory host "${plate[@]}" | tail -n 1 >expected
grep -E '^Mean temperature [1-9]' expected
for ranks in 1 2 3; do
  halyard-run -n $ranks heat "${plate[@]}" >output
  grep '^On device' output
  tail -n 1 output | diff - expected
done
# Rows that are long enough to go by CUDA IPC.
plate=(--size 2100 --steps 2)
diff <(heat --memory host "${plate[@]}" | tail -n 1) <(halyard-run -n 2 heat "${plate[@]}" | tail -n 1)

for kind in pinned device managed; do
  ping_pong --memory $kind >table
  grep -qE '^ *16777216 ' table
done
kv_handoff --memory device | grep -Fx '192 of 192 pages are right'
halyard-info >report
grep -E "Halyard's memory kinds +host pinned shared device managed" report
grep -F 'device memory goes' report || grep -F 'device memory is staged' report
