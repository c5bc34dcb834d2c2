#!/usr/bin/env bash
# usage: promises_test.sh BIN_DIR
# shellcheck source=tests/support/script.sh
source "$(dirname "$0")/../../support/script.sh"

for link in UCX_TLS=all UCX_TLS=tcp,self HALYARD_TRANSPORT=ucx; do
  for name in buffered_promises exchange_promises own_messages_do_not_lag partitioned_promises \
    streamed_promises a_generalised_request_wakes_its_waiter; do
    env $link halyard-run -n 2 mpi_tests $name
  done
  for name in buffered_death exchange_death partitioned_death; do
    exits_with 137 env $link halyard-run -n 3 --keep-going mpi_tests $name >out
    (($(grep -c '^survived$' out) == 2))
  done
done
