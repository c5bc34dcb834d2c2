#!/usr/bin/env bash
# usage: jobs_test.sh BIN_DIR CASE
# shellcheck source=tests/support/script.sh
source "$(dirname "$0")/../support/script.sh"

# survive STATUS COUNT RANKS ARGUMENT...: that many ranks get to the end of a case of mpi_recovery_tests
survive() {
  exits_with "$1" timeout -k 5 120 halyard-run -n "$3" --keep-going mpi_recovery_tests "${@:4}" | tee out
  (($(grep -c '^survived$' out) == $2))
}

case $2 in
  standard)
    mpi_tests >expected
    (($(wc -l <expected) > 30))
    for ranks in 2 3 5; do halyard-run -n $ranks mpi_tests | diff - expected; done
    ;;
  messages_only)
    HALYARD_SHARED_MEMORY_COLLECTIVES=0 halyard-run -n 3 mpi_tests
    HALYARD_SHARED_MEMORY_COLLECTIVES=0 halyard-run -n 5 mpi_tests a_root_only_reads_what_it_sends
    for name in messages_of_all_sizes_keep_their_order only_an_unmatched_receive_is_cancelled \
      a_matched_probe_takes_its_message_out_of_the_line all_to_all_transposes \
      a_burst_of_sends_keeps_its_order_and_its_communicators small_sends_end_once_in_every_way \
      threads_send_receive_and_reduce_at_once; do
      UCX_TLS=tcp,self halyard-run -n 3 mpi_tests $name
    done
    ;;
  rings)
    for ranks in 2 3; do
      for name in many_laps large_collectives no_reading_by_the_kernel; do
        halyard-run -n $ranks mpi_tests $name
      done
    done
    ;;
  promises)
    for transports in all tcp,self; do
      [[ $transports == all ]] || export UCX_TLS=$transports
      for name in exact_classes stale_handles truncation cancelled_send matched_send freed_receive gaps \
        mismatch early_end small_receives_that_fail burst_before_the_end burst_before_computing \
        cancelled_own_send clock_under_traps sum_of_a_decoded_duplicate fortran callbacks_with_a_state \
        tools_count_their_users a_handler_chooses_the_code; do
        halyard-run -n 2 mpi_tests $name single
      done
      halyard-run -n 2 mpi_tests listener_thread
    done
    ;;
  million) halyard-run -n 2 mpi_tests million_sends single ;;
  sleeping) halyard-run -n 2 mpi_tests sleeping ;;
  endings)
    exits_with 55 halyard-run -n 2 mpi_tests unsupported
    grep -F 'MPI_ERR_UNSUPPORTED_OPERATION: unsupported operation (Halyard does not have MPI_Comm_spawn)' errors
    exits_with 42 halyard-run -n 3 mpi_tests aborted
    grep -F 'rank 1: MPI_Abort with 42' errors
    exits_with 137 halyard-run -n 3 mpi_tests death
    exits_with 3 halyard-run -n 3 --keep-going mpi_tests claimed_before_a_death >out
    grep -F 'the death was named' out
    ;;
  recovery)
    for transports in all tcp,self; do
      [[ $transports == all ]] || export UCX_TLS=$transports
      for name in a_dead_rank_fails_only_what_needs_it hidden_communicators_fail_and_go; do
        survive 137 3 4 $name single
      done
      for name in a_receive_from_any_source_stays_pending \
        a_pending_receive_takes_a_message_before_the_acknowledgement \
        a_death_ends_a_wait_for_all_and_spares_the_survivors_half_of_a_sendrecv \
        an_agreement_fails_until_all_have_acknowledged \
        a_shrunken_communicator_has_the_handler_and_makes_others a_handler_may_change_after_the_death; do
        survive 0 3 4 $name single
      done
      survive 0 4 4 a_revocation_ends_all_but_agreements
      survive 0 3 4 a_receive_from_any_source_stays_pending
      survive 0 3 4 a_death_and_a_revocation_wake_every_thread
    done
    ;;
  fatal_deaths)
    for name in fatal_in_the_world fatal_without_the_victim fatal_after_the_death; do
      # In the last, the survivors have agreed on the death, so their own error gives the status.
      survive "$([[ $name == fatal_after_the_death ]] && echo 58 || echo 137)" 0 4 $name
      (($(grep -c '^halyard: rank [012]: MPI_ERR_PROC_ABORTED' errors) == 3))
    done
    ;;
  random_deaths)
    for _ in {1..10}; do
      survive 0 5 8 deaths_at_random
      (($(grep '^history' out | sort -u | wc -l) == 1))
    done
    ;;
  survivor)
    for kill in {0..31}; do
      exits_with 0 timeout -k 5 120 halyard-run -n 8 --keep-going survivor $((kill % 8)) $((RANDOM % 10000)) >out
      (($(grep -c '^recovered ' out) == 7))
    done
    ;;
esac
