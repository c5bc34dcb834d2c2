#!/usr/bin/env bash
# Tests of halyard-run. usage: run_test.sh BIN_DIR CASE
# shellcheck disable=SC2016 # The ranks' shells expand their own variables.
# shellcheck source=tests/support/script.sh
source "$(dirname "$0")/../support/script.sh"

has_lines() { [[ -f $2 && $(wc -l <"$2") == "$1" ]]; }

# A zombie has ended, but a container's first process may never collect it.
all_gone() {
  local process
  while read -r process; do
    [[ $(cut -d ' ' -f 3 "/proc/$process/stat" 2>/dev/null || echo Z) == Z ]] || return 1
  done <processes
}

case $2 in
  streams)
    halyard-run -n 3 sh -c 'echo "rank $PMI_RANK of $PMI_SIZE"' >out
    has_all_ranks 3 out
    echo hello | halyard-run -n 3 sh -c 'echo "$PMI_RANK:$(cat)"' >out
    [[ $(sort out | xargs) == '0:hello 1: 2:' ]]
    [[ $(halyard-run -n 1 printf '%s|' -n --keep-going '' 'a b') == '-n|--keep-going||a b|' ]]
    halyard-run -n 4 bash -c 'for _ in {1..300}; do for _ in {1..50}; do printf $PMI_RANK; done; echo; done
      printf "end" >&2' >out 2>errors
    [[ $(sort out | uniq -c | awk '{ print $1, length($2) }' | xargs) == '300 50 300 50 300 50 300 50' ]]
    [[ $(grep -cx end errors) == 4 ]]
    ;;
  binding)
    show=(grep Cpus_allowed_list /proc/self/status)
    cores=$(nproc)
    [[ $(halyard-run -n "$cores" "${show[@]}" | sort -u | wc -l) == "$cores" ]]
    [[ $(halyard-run -n $((cores + 1)) "${show[@]}" | sort -u) == "$("${show[@]}")" ]]
    [[ $(halyard-run -n "$cores" --no-bind "${show[@]}" | sort -u) == "$("${show[@]}")" ]]
    ;;
  failures)
    exits_with 7 halyard-run -n 4 test_rank exit 2
    grep -F 'halyard-run: rank 2 exited with status 7' errors
    exits_with 7 halyard-run -n 4 test_rank give_up 2
    grep -F 'halyard-run: rank 2 exited with status 7' errors
    fails_with 'cannot write the output' sh -c 'halyard-run -n 2 echo lost >/dev/full'
    exits_with 137 halyard-run -n 4 test_rank crash 3
    grep -F 'halyard-run: rank 3 was ended by signal 9' errors
    exits_with 5 halyard-run -n 3 sh -c '[ $PMI_RANK != 1 ] || exit 5; exec test_rank'
    grep -F 'halyard-run: rank 1 exited with status 5' errors
    fails_with 'rank 1' halyard-run -n 2 sh -c '[ $PMI_RANK = 1 ] || exec test_rank'
    exits_with 3 halyard-run -n 2 sh -c 'trap "" TERM; [ $PMI_RANK = 0 ] || exit 3; sleep 1000'
    exits_with 137 halyard-run -n 3 --keep-going sh -c 'test_rank crash 1; status=$?
      [ $PMI_RANK != 1 ] || exit $status; sleep 3; echo survived' >out
    [[ $(grep -c survived out) == 2 && $(grep -c 'rank 1 died' errors) == 2 ]]
    exits_with 127 halyard-run -n 2 no-such-program
    grep -F "cannot run 'no-such-program'" errors
    fails_with 'no program' halyard-run -n 2
    fails_with '--np' halyard-run -n 2 --np true
    fails_with '--ranks' halyard-run -n 0 true
    ;;
  signals)
    echo 'trap "echo USR1 >>heard" USR1; trap "sleep 0.2; echo TERM >>heard; exit" TERM
      echo $$ >>processes; while :; do sleep 0.05; done' >program
    halyard-run -n 2 sh program &
    eventually has_lines 2 processes
    kill -s USR1 $!
    eventually has_lines 2 heard
    kill $!
    exits_with 143 wait $!
    [[ $(xargs <heard) == 'USR1 USR1 TERM TERM' ]]
    rm processes heard
    halyard-run -n 2 sh -c 'sh program; echo never' &
    eventually has_lines 2 processes
    kill $!
    exits_with 143 wait $!
    [[ $(xargs <heard) == 'TERM TERM' ]]
    ;;
  leftovers)
    family='setsid sleep 1000 & echo $! >>processes; echo $$ >>processes'
    halyard-run -n 2 sh -c "$family"
    has_lines 4 processes
    all_gone
    for signal in TERM HUP KILL; do
      rm processes
      halyard-run -n 2 sh -c "trap '' TERM; $family; wait" &
      eventually has_lines 4 processes
      kill -s $signal $!
      exits_with $((128 + $(kill -l $signal))) wait $!
      eventually all_gone
    done
    rm processes
    (halyard-run -n 2 sh -c "$family; exec yes" || true) | head -n 1
    all_gone
    ;;
  crowd)
    halyard-run -n 64 test_rank memory >out
    has_all_ranks 64 out
    (($(awk '/^KiB/ { print $2 }' out) < 25 * 1024))
    ;;
  examples)
    [[ $(halyard-run -n 3 shared_window | grep total) == 'The total on this host is 60' ]]
    [[ $(shared_window | grep total) == 'The total on this host is 10' ]]
    for size in 2 41; do
      heat --memory host --size $size >alone
      halyard-run -n 3 heat --memory host --size $size | diff - alone
    done
    training >alone
    halyard-run -n 3 training | diff - alone
    awk '{ loss[NR] = $NF } END { exit !(loss[NR] < loss[1] / 1000) }' alone
    ;;
esac
