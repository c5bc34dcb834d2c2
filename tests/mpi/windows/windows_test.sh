#!/usr/bin/env bash
# usage: windows_test.sh BIN_DIR
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/support/script.sh
source "$here/../../support/script.sh"

for transports in all tcp,self; do
  [[ $transports == all ]] || export UCX_TLS=$transports
  for name in misused_windows detached_memory computing_target; do
    timeout -k 5 120 halyard-run -n 3 mpi_tests $name single
  done
  timeout -k 5 120 halyard-run -n 2 mpi_tests long_epoch_of_threads
  exits_with 137 timeout -k 5 120 halyard-run -n 3 --keep-going mpi_tests dead_lock_holder >out
  (($(grep -c '^survived$' out) == 2))
  timeout -k 5 120 halyard-run -n 3 mpi_tests finalized_lock_holder >out
  (($(grep -c '^survived$' out) == 2))
done

# Over TCP. The other MPI tests run these cases in shared memory, and by messages on one host.
grep -oP '^MPI_CASE\(\K\w+' "$here/one_sided_test.cpp" >names
(($(wc -l <names) > 5))
xargs -a names -n 1 timeout -k 5 120 halyard-run -n 3 mpi_tests
