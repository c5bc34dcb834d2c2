#!/usr/bin/env bash
# usage: neighbours_test.sh BIN_DIR
# shellcheck source=tests/support/script.sh
source "$(dirname "$0")/../../support/script.sh"

mpi_tests tied_dimensions
for transports in all tcp,self; do
  [[ $transports == all ]] || export UCX_TLS=$transports
  for ranks in 1 2 3; do
    for name in opposite_faces_meet_on_short_periodic_axes persistent_exchanges_start_in_any_order \
      repeated_edges_keep_their_order; do
      halyard-run -n $ranks mpi_tests $name
    done
  done
  for name in bad_topologies neighbours_that_do_not_fit neighbours_of_other_sizes revoked_neighbourhood \
    freed_neighbour finalized_neighbour; do
    halyard-run -n 3 mpi_tests $name
  done
  exits_with 137 timeout -k 5 120 halyard-run -n 4 --keep-going mpi_tests dead_neighbour >out
  (($(grep -c '^survived$' out) == 3))
done
