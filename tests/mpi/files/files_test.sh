#!/usr/bin/env bash
# usage: files_test.sh BIN_DIR one_host|tcp|hosts
# shellcheck source=tests/support/script.sh
source "$(dirname "$0")/../../support/script.sh"

run=(halyard-run -n 3 --keep-going)
[[ $2 != tcp ]] || export UCX_TLS=tcp,self HALYARD_SHARED_MEMORY_COLLECTIVES=0
if [[ $2 == hosts ]]; then
  if ! unshare --map-root-user --ipc true; then
    echo 'SKIPPED because it takes leave to make user namespaces'
    exit
  fi
  # Ranks in different IPC namespaces share no memory.
  run=(unshare --map-root-user "${run[@]}" unshare --ipc)
fi
mkdir files
cd files
for name in external32_of_wide_types types_are_found_by_kind_and_by_pair \
  the_shared_pointer_gives_each_access_its_own_place interleaved_views_make_one_file \
  a_full_disk_is_an_error_on_all_ranks a_size_limit_is_an_error_and_no_signal \
  one_ranks_bad_argument_fails_a_files_collective fine_views_take_few_system_calls \
  all_ranks_hear_that_a_file_exists a_huge_view_is_not_flattened a_nonblocking_file_collective_waits_for_nobody \
  a_programs_representation_converts external32_scales_a_view writers_spare_the_bytes_between_their_own; do
  timeout -k 5 120 "${run[@]}" mpi_tests $name
done
[[ -z $(ls -A) ]]
timeout -k 5 120 "${run[@]}" mpi_tests hints_count_as_people_type_them 2>log
(($(grep -c "the hint cb_buffer_size is ignored: '16M' is not" log) == 3))
exits_with 137 timeout -k 5 120 "${run[@]}" mpi_tests a_death_fails_a_files_collectives >out
(($(grep -c '^survived$' out) == 2))
