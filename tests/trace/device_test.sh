#!/usr/bin/env bash
# usage: device_test.sh BIN_DIR MOCK_PROFILER
export LSAN_OPTIONS=intercept_tls_get_addr=0:fast_unwind_on_malloc=0:malloc_context_size=6:suppressions=${0%/*}/../device/ucx_leaks.txt
# shellcheck source=tests/support/script.sh
source "$(dirname "$0")/../support/script.sh"

HALYARD_TRACE=trace.json NVTX_INJECTION64_PATH=$2 halyard-run -n 2 heat --size 37 --steps 4 2>ranges
grep -Fx 'nvtx domain Halyard' ranges
grep -m 1 '^nvtx push copy' ranges
grep -m 1 -Fx 'nvtx push wait for the device' ranges
(($(grep -c '^nvtx push' ranges) == $(grep -c '^nvtx pop' ranges)))
grep -m 1 '"path":"[^"]*staged' trace.json
