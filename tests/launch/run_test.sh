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

# all_in_state LETTER [PROCESS]: that one, and those in the file
all_in_state() {
  local process
  for process in "${@:2}" $(<processes); do
    [[ $(cut -d ' ' -f 3 "/proc/$process/stat") == "$1" ]] || return 1
  done
}

# on_terminal COMMAND: what the terminal shows goes to the file `out`
on_terminal() { SHELL=$BASH script -qec "$1" /dev/null >out; }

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
    fails_with 'no option --nonsense' halyard-run --nonsense 1 -n 2 true
    fails_with '--ranks' halyard-run true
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
  stops)
    deaf='trap "" TSTP TTIN TTOU; setsid sleep 1000 & echo $! >>processes; echo $$ >>processes; wait'
    # With job control as in a shell, and without it as under a batch system.
    for way in 'set -m' 'start=setsid'; do
      start='env'
      eval "$way"
      $start halyard-run -n 2 sh -c "$deaf" &
      set +m
      eventually has_lines 4 processes
      for signal in TSTP TTIN TTOU; do
        kill -s $signal $!
        eventually all_in_state T $!
        kill -s CONT $!
        eventually all_in_state S $!
      done
      kill -s TSTP $!
      eventually all_in_state T $!
      kill -s KILL $!
      eventually all_gone
      rm processes
    done
    echo 'echo $$ >>processes; until [ -e go ]; do sleep 0.05; done' >program
    echo 'set -m; halyard-run -n 2 sh program; echo $? >stopped; read -r; touch go; fg' >session
    {
      eventually has_lines 2 processes
      printf '\032' # Ctrl-Z
      eventually has_lines 1 stopped
      echo
      eventually all_gone
    } | on_terminal 'bash session'
    [[ $(<stopped) == $((128 + $(kill -l TSTP))) ]]
    ;;
  terminal)
    exits_with 137 on_terminal 'halyard-run -n 5 test_rank lose_line 1' </dev/null
    [[ $(grep -cx $'a whole line\r' out) == 5 ]]
    on_terminal 'halyard-run -n 3 seq 20000 </dev/null' </dev/null
    [[ $(sort -n out | uniq -c | awk '$1 == 3' | wc -l) == 20000 ]]
    echo '[ $PMI_RANK = 1 ] || { printf "name? "; read -r name; echo "hello $name"; }' >program
    { eventually grep -q 'name? ' out && echo you; } | on_terminal 'halyard-run -n 2 sh program'
    grep 'hello you' out
    halyard-run -n 2 sh -c '! [ -t 1 ]' >out
    ;;
  last_words)
    exits_with 7 halyard-run -n 3 test_rank fail_first 1 >out
    [[ $(grep -cx 'a whole line' out) == 2 ]]
    exits_with 137 halyard-run -n 3 test_rank outlive 1 >out
    [[ $(grep -cx 'a whole line' out) == 2 ]]
    exits_with 137 halyard-run -n 5 test_rank lose_line 1 >out
    [[ $(grep -cx 'a whole line' out) == 5 ]]
    for status in 0 3; do
      exits_with $status halyard-run -n 2 bash -c "exec > >(sleep 0.5; cat); echo filtered; exit $status" >out
      [[ $(grep -cx filtered out) == 2 ]]
    done
    exits_with 137 halyard-run -n 2 test_rank chatter 1 >out
    grep -F 'rank 0 has left the job but not ended' errors
    ;;
  silent_exit)
    export ASAN_OPTIONS=detect_leaks=0 # The rank exits on purpose with its worker alive.
    exits_with 1 halyard-run -n 3 test_rank vanish 1
    grep -F 'rank 1 exited with status 0 without leaving the job' errors
    exits_with 1 halyard-run -n 1 --keep-going test_rank vanish 0
    halyard-run -n 2 sh -c 'test_rank && test_rank'
    ;;
  mpi_lines)
    exits_with 137 halyard-run -n 3 test_mpi_rank >out
    [[ $(grep -v halyard-run out | sort | xargs) == 'after after after before before before' ]]
    ;;
  options)
    echo 'localhost slots=2 # this one' >hosts
    for options in '-np 2' '--np=2' -n2 '-c 2' '-ppn 2' '-H localhost:2' '-hostfile hosts' \
      "-n 2 -hosts 127.0.0.1,$HOSTNAME" '--oversubscribe --allow-run-as-root -np 2' \
      '--map-by :OVERSUBSCRIBE --bind-to core -genvall -n 2 --'; do
      # shellcheck disable=SC2086 # The options are several words.
      [[ $(halyard-run $options printenv PMI_SIZE | xargs) == '2 2' ]]
    done
    [[ $(A=1 halyard-run -x A -x B=2=2 -genv C -3 -env D '' -genv E=5 -n 1 \
      sh -c 'echo "$A,$B,$C,${D-unset},$E"') == '1,2=2,-3,,5' ]]
    [[ $(halyard-run -n "$(nproc)" --bind-to none nproc | sort -u) == "$(nproc)" ]]
    [[ $(halyard-run -n 2 --tag-output printf 'a\nb' | sort | xargs) == '[0] a [0] b [1] a [1] b' ]]
    mkdir inner
    ln -s "$(command -v printenv)" printenv
    [[ $(halyard-run -n 1 -wdir inner ./printenv PWD) == "$(pwd -P)/inner" ]]
    ln -s printenv here
    [[ $(halyard-run -n 1 here PYTHONUNBUFFERED) == "${PYTHONUNBUFFERED-1}" ]]
    [[ $(halyard-run -n 1 --wd inner readlink -f .) == "$(pwd -P)/inner" ]]
    [[ $(echo a:b | halyard-run -n 1 cut -d : -f 2) == b ]]
    for options in '-host elsewhere.invalid' '-wdir missing' '-f missing' '--bind-to socket' \
      '--map-by slot:PE=4' '--mca' '-x =1'; do
      # shellcheck disable=SC2086 # The options are several words.
      fails_with "cannot honour '$options'" halyard-run -n 1 $options true
    done
    fails_with "cannot honour ': -n 2'" halyard-run -n 1 true : -n 2 false
    fails_with 'a value is missing' halyard-run -n 1 -genv A
    ;;
  joins)
    echo '[ $PMI_RANK = 1 ] || exec test_joins join_briefly "!touch late" join join
      until [ -e late ]; do sleep 0.05; done; exec test_joins join join' >program
    halyard-run -n 2 sh program >out
    [[ $(grep -c '^error: .*timed out' out) == 1 && $(grep -v error out | sort | xargs) == '0/2 0/2 1/2 1/2' ]]
    halyard-run -n 2 test_joins join join_in_child PMI_SIZE=3 join PMI_SIZE=2 join PMI_FD= PMI_RANK= PMI_SIZE= join >out
    [[ $(grep -c 'was forked from the rank' out) == 2 && $(grep -c 'variables have changed' out) == 2 ]]
    [[ $(grep -v error out | sort | xargs) == '0/1 0/1 0/2 0/2 1/2 1/2' ]]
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
    for rank in 0 2; do
      halyard-run -n 3 --restart 1 training --lose $rank 2>errors | diff - alone
      grep -x "halyard-run: starting a replacement for rank $rank" errors
      grep -x 'Going on with 3 ranks' errors
    done
    halyard-run -n 3 training --lose 1 2>errors | diff - alone
    grep -x 'Going on with 2 ranks' errors
    ;;
  recovery)
    # The survivors run on for longer than those of a program that does not recover may.
    exits_with 0 halyard-run -n 3 test_survivor die:1 shrink sleep sum >out
    grep -x 'halyard-run: rank 1 was ended by signal 9 (Killed); the others are recovering' errors
    grep -x '2 ranks, 0 replacements' out
    exits_with 0 halyard-run -n 3 --keep-going test_survivor die:1 sleep shrink sum
    # A program that has agreed at such intervals before needs no option.
    exits_with 0 halyard-run -n 3 test_survivor sleep shrink die:1 sleep shrink sum
    exits_with 137 halyard-run -n 3 test_survivor sleep shrink die:1 hang
    grep 'rank 1 was ended by signal 9 (Killed); waiting for the others to recover' errors
    exits_with 0 halyard-run -n 3 test_survivor throw:1 shrink sleep sum
    # Rank 0 already waits in the shrink, and the other survivor computes.
    exits_with 0 halyard-run -n 3 test_survivor sleep:2 sleep:2 sleep:1 die:1 shrink sum
    exits_with 137 halyard-run -n 3 test_survivor die:1 revoke
    exits_with 137 halyard-run -n 3 test_survivor shrink die:1 hang
    grep 'rank 1 was ended by signal 9 (Killed); ending the others' errors
    exits_with 137 halyard-run -n 4 test_survivor die:1 shrink sum die:1 hang
    grep 'rank 2 was ended by signal 9 (Killed); ending the others' errors
    exits_with 1 halyard-run -n 3 test_survivor die:1 shrink sum throw:0
    # Doing without a rank in a job that it has left does not excuse its failure in another.
    exits_with 137 halyard-run -n 2 test_survivor join drop_other:1 agree_on_other:0 sum die:1
    exits_with 1 halyard-run -n 2 test_survivor join drop_other:1 agree_on_other:0 sum throw:1
    exits_with 1 halyard-run -n 2 test_survivor join swap drop_other:1 agree_on_other:0 sleep sum throw:1
    exits_with 0 halyard-run -n 3 test_survivor join throw:1 shrink sleep sum
    exits_with 0 halyard-run -n 3 test_survivor join swap drop_other sleep throw:1 shrink sleep sum
    # A job that was formed by options is none of the launcher's business.
    exits_with 0 halyard-run -n 2 test_survivor abandon_own_job sum
    ;;
  restart)
    exits_with 0 halyard-run -n 3 --restart 1 test_survivor die:0 sleep shrink grow sum >out
    grep -x '3 ranks, 1 replacements' out
    # The second to die has rank 1 by then, and the third is the first one's replacement.
    exits_with 0 halyard-run -n 3 --restart=3 test_survivor die:0 shrink grow die:1 shrink grow \
      die:1 shrink grow sum >out
    grep -x '3 ranks, 2 replacements' out
    grep -x 'halyard-run: starting a replacement for rank 2' errors
    grep -x "halyard-run: starting a replacement for rank 0's replacement" errors
    exits_with 0 halyard-run -n 3 --restart 1 test_survivor die:1 shrink sleep sum # Nobody takes it in.
    exits_with 1 halyard-run -n 3 --restart 1 test_survivor die:1 shrink grow die:1 shrink grow
    grep 'halyard-run has 0 replacements left' errors
    exits_with 1 halyard-run -n 3 test_survivor die:1 shrink grow
    grep 'halyard-run was not given --restart' errors
    exits_with 0 halyard-run -n 2 --restart 2 sh -c '[ "$HALYARD_REPLACEMENT" = 1 ] && exit 3
      exec test_survivor die:1 shrink grow sum' >out
    grep "rank 1's replacement exited with status 3 before it was taken in" errors
    grep -x '2 ranks, 1 replacements' out
    fails_with '--restart' halyard-run -n 1 --restart -1 true
    ;;
  replacements)
    exits_with 0 halyard-run -n 4 --restart 2 test_survivor split die:1 shrink sleep grow sum >out
    [[ $(grep -cx '2 ranks, 1 replacements' out) == 2 ]]
    exits_with 1 halyard-run -n 3 --restart 1 test_survivor quit:1 shrink grow
    grep 'halyard-run has 0 replacements left' errors
    exits_with 0 halyard-run -n 3 --restart 1 test_survivor throw:1 shrink grow sum
    # Replacements that say what a failed MPI_Init says, and what a failed grow does.
    for words in 'cmd=abort exitcode=5' 'cmd=joined\ncmd=left'; do
      exits_with 0 timeout -k 5 60 halyard-run -n 2 --restart 1 bash -c '
        [ "$HALYARD_REPLACEMENT" ] || exec test_survivor die:1 shrink sleep sum
        echo -e "$0" >&$PMI_FD; exec sleep 1000' "$words"
    done
    printf '#!/bin/sh\ntest_survivor "$@" || { rm -f vanishing; exit 3; }\n' >program
    install program vanishing
    exits_with 0 halyard-run -n 3 --restart 1 ./vanishing die:1 shrink sleep sleep sum >out
    grep -F "cannot run './vanishing'" errors
    grep -x '2 ranks, 0 replacements' out
    install program vanishing
    exits_with 3 halyard-run -n 3 --restart 1 ./vanishing die:1 shrink grow
    grep 'halyard-run has 0 replacements left' errors
    ;;
  trace)
    mkdir inner
    echo old >'a trace'
    [[ $(halyard-run -n 1 -wdir inner --trace 'a trace' printenv HALYARD_TRACE) == "$(pwd -P)/a trace" ]]
    [[ -f 'a trace' && ! -s 'a trace' ]]
    fails_with "cannot write '$(pwd -P)/none/trace'" halyard-run -n 1 --trace none/trace true
    ;;
esac
