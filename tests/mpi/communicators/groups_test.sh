#!/usr/bin/env bash
# usage: groups_test.sh BIN_DIR CASE
# shellcheck source=tests/support/script.sh
source "$(dirname "$0")/../../support/script.sh"
export XDG_STATE_HOME=$work/state # For published names.

# outlast STATUS COUNT CASE: that many of five ranks get to the end
outlast() {
  exits_with "$1" halyard-run -n 5 --keep-going mpi_tests "$3" | tee out
  (($(grep -c '^outlasted$' out) == $2))
}

for transports in all tcp,self; do
  [[ $transports == all ]] || export UCX_TLS=$transports
  case $2 in
    between)
      for name in rooted_collectives_cross_to_the_other_group each_group_gets_the_uneven_parts_of_the_other \
        each_group_gets_the_reduction_of_the_other_in_order a_bad_leader_fails_its_whole_group \
        a_split_reorders_both_groups; do
        halyard-run -n 5 mpi_tests $name
      done
      outlast 0 3 the_remote_group_leaves
      outlast 3 3 the_remote_group_dies
      outlast 0 4 two_groups_agree_and_shrink
      ;;
    collectives)
      for name in persistent_collectives_start_in_any_order a_persistent_collective_has_copied_its_arguments \
        a_revocation_ends_a_persistent_collective overlapping_buffers_are_refused; do
        halyard-run -n 3 mpi_tests $name
      done
      ;;
    sessions)
      mpi_sessions sese
      for steps in se sseese sIFe IsFe seIFse IFse; do halyard-run -n 3 mpi_sessions $steps; done
      ;;
    ports)
      exits_with 3 mpi_tests a_publisher_dies
      for name in a_name_has_one_living_publisher parts_of_a_job_meet_at_a_port \
        a_port_refuses_and_outlasts_bad_clients; do
        halyard-run -n 3 mpi_tests $name
      done
      halyard-run -n 2 mpi_tests a_job_serves_another &
      halyard-run -n 3 mpi_tests a_job_calls_another
      wait $!
      halyard-run -n 2 mpi_tests a_job_outlasts_its_client &
      exits_with 3 mpi_tests a_client_dies
      wait $!
      rm -f socket
      mpi_tests two_processes_join_over_their_socket &
      mpi_tests two_processes_join_over_their_socket
      wait $!
      [[ -z $(ls state/halyard/names) ]]
      ;;
  esac
done
