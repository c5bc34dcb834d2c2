#!/usr/bin/env bash
# usage: programs_test.sh BIN_DIR CASE
# shellcheck source=tests/support/script.sh
source "$(dirname "$0")/../support/script.sh"

# shows PATTERN
shows() {
  halyard-info --job >report && grep -E -- "$1" report
}

end_job() {
  kill $!
  wait $! || true
}

case $2 in
  stuck)
    halyard-run -n 4 stuck hang &
    eventually shows 'rank 2 has not polled for [0-9]+ s; ranks 0, 1 and 3 wait for it in allreduce 3$'
    grep -E 'Suspect: rank 2, process [0-9]+' report
    end_job
    halyard-run -n 4 stuck deadlock &
    eventually shows 'ranks 2 and 3 wait for each other: .*ranks 0 and 1 wait for rank 2 in allreduce 3$'
    grep -F 'unmatched: tag 8 from rank 2, 4,194,304 bytes' report
    end_job
    fails_with 'rank 2 does not answer; ' halyard-run -n 4 stuck hang --timeout 4
    HALYARD_TRACE=trace.json halyard-run -n 4 stuck straggler | grep -Fx 'Finished 4 steps'
    [[ $(grep -c '"ph":"s"' trace.json) == 16 && $(grep -c '"ph":"f"' trace.json) == 16 ]]
    fails_with "cannot write to 'none/trace.json'" env HALYARD_TRACE=none/trace.json stuck hang
    fails_with 'requires --job' halyard-info --json
    ;;
  mpi)
    HALYARD_TRACE=trace.json halyard-run -n 4 test_mpi_cycle &
    eventually shows 'ranks 1-3 wait for each other: rank 1 waits for rank 2 in a receive of tag 11; rank 2 waits for rank 3 in a send of tag 12; rank 3 waits for rank 1 in a receive of tag 13; rank 0 waits for rank 1 in barrier'
    eventually grep -E '"ph":"B","name":"send".*"peer":3,"tag":12' trace.json
    end_job
    ;;
  *) false ;;
esac
