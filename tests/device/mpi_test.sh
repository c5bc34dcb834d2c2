#!/usr/bin/env bash
# usage: mpi_test.sh BIN_DIR
export LSAN_OPTIONS=intercept_tls_get_addr=0:fast_unwind_on_malloc=0:malloc_context_size=6:suppressions=${0%/*}/ucx_leaks.txt
# shellcheck source=tests/support/script.sh
source "$(dirname "$0")/../support/script.sh"

for ranks in 1 3; do
  halyard-run -n $ranks mpi_device_tests >passed
  (($(wc -l <passed) == 4))
done
