#!/usr/bin/env bash
# usage: windows_test.sh BIN_DIR LAYOUT
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/support/script.sh
source "$here/../../support/script.sh"

run=(timeout -k 5 120 halyard-run -n 3 --keep-going)
[[ $2 != tcp ]] || export UCX_TLS=tcp,self
if [[ $2 == hosts ]]; then
  if ! unshare --map-root-user --ipc true; then
    echo 'SKIPPED because it takes leave to make user namespaces'
    exit
  fi
  # Rank 2 gets an IPC namespace of its own, and so shares no memory with the other two.
  # shellcheck disable=SC2016 # Each rank's shell expands it.
  run=(unshare --map-root-user "${run[@]}" sh -c '[ $PMI_RANK != 2 ] || exec unshare --ipc "$@"; exec "$@"' sh)
fi

for name in misused_windows detached_memory computing_target no_writing_by_the_kernel \
  threads_of_a_session long_epoch_with_gaps finalized_target_of_flushed_accesses; do
  "${run[@]}" mpi_tests $name single
done
"${run[@]}" mpi_tests long_epoch_of_threads
exits_with 137 "${run[@]}" mpi_tests dead_lock_holder >out
"${run[@]}" mpi_tests finalized_lock_holder >>out
exits_with 137 "${run[@]}" mpi_tests dead_member_of_an_epoch >>out
(($(grep -c '^survived$' out) == 6))

# The other MPI tests run these cases on one host.
[[ $2 != shared_memory ]] || exit 0
grep -oP '^MPI_CASE\(\K\w+' "$here/one_sided_test.cpp" >names
(($(wc -l <names) > 5))
xargs -a names -n 1 "${run[@]}" mpi_tests
