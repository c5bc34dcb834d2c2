#!/usr/bin/env bash
# Joining under other launchers, or none. usage: launchers_test.sh BIN_DIR CASE [LAUNCHER]
# shellcheck source=tests/support/script.sh
source "$(dirname "$0")/../support/script.sh"

# listening_at PROCESS [2]: the addresses of its listening TCP sockets, or their ports, as /proc spells them
listening_at() {
  find "/proc/$1/fd" -lname 'socket:*' -printf '%l\n' | tr -dc '0-9\n' >sockets
  cat /proc/net/tcp* | awk 'NR == FNR { own[$1]; next } $4 == "0A" && $10 in own { print $2 }' sockets - |
    cut -d : -f "${2:-1}" | sort -u
}

# has_callers N: rank 0 has that many connections at its local socket
has_callers() {
  (($(awk -v name="master/127.0.0.1:$HALYARD_MASTER_PORT" '$8 ~ name && $6 == "03" && $7 != 0' /proc/net/unix | wc -l) == $1))
}

# start_rank RANK AGENT RESTARTS: as torchrun would, in the background
start_rank() {
  RANK=$1 GROUP_RANK=$2 TORCHELASTIC_RESTART_COUNT=$3 test_rank >"out$1.$3" 2>&1 &
}

# check_launcher COMMAND...: it must take -n
check_launcher() {
  for ranks in 1 2 5 19; do
    "$@" -n $ranks test_rank >out
    has_all_ranks $ranks out
  done
  UCX_TLS=tcp,self "$@" -n 3 test_rank >out
  has_all_ranks 3 out
  "$@" -n 2 sh -c 'test_rank && true' >out
  has_all_ranks 2 out
  if "$@" -n 3 test_rank crash 1; then return 1; fi
  # Several times, because hydra's own handling of this exit is a race.
  for _ in {1..5}; do exits_with 1 "$@" -n 3 test_rank vanish 1; done
  # Each rank joins twice.
  "$@" -n 2 halyard-bench collective --only allreduce --sizes 8 --turns 1 | grep '^2 ranks'
}

case $2 in
  alone)
    [[ $(test_rank) == 'rank 0 of 1' ]]
    [[ $(SLURM_STEP_NUM_TASKS=1 test_rank) == 'rank 0 of 1' ]]
    [[ $(WORLD_SIZE=1 RANK=0 test_rank) == 'rank 0 of 1' ]]
    ;;
  unreachable)
    export HALYARD_JOIN_TIMEOUT=1s
    fails_with 'PMI_FD=99 is not a socket' env PMI_FD=99 PMI_RANK=0 PMI_SIZE=2 test_rank
    fails_with 'PMI_RANK=' env PMI_FD=99 PMI_RANK=2 PMI_SIZE=2 test_rank
    fails_with 'PMI_FD is not set' env PMI_RANK=1 PMI_SIZE=2 test_rank
    fails_with 'PMI_PORT' env PMI_PORT=127.0.0.1:1 test_rank
    fails_with 'PMIX_NAMESPACE' env PMIX_NAMESPACE=gone PMIX_RANK=1 HALYARD_PMIX_LIBRARY=/no/such.so test_rank
    fails_with 'OMPI_COMM_WORLD_SIZE=4' env OMPI_COMM_WORLD_SIZE=4 test_rank
    fails_with 'WORLD_SIZE is not set' env RANK=1 MASTER_ADDR=127.0.0.1 test_rank
    fails_with 'PMIX_RANK=1' env PMIX_RANK=1 test_rank
    fails_with '--mpi=pmix' env SLURM_STEP_NUM_TASKS=2 test_rank
    fails_with 'MASTER_PORT is not set' env WORLD_SIZE=2 RANK=1 test_rank
    export WORLD_SIZE=3 MASTER_ADDR=127.0.0.1 HALYARD_MASTER_PORT
    HALYARD_MASTER_PORT=$(unused_port 0)
    fails_with "reach rank 0 at 127.0.0.1 port $HALYARD_MASTER_PORT" env RANK=1 test_rank
    fails_with 'for rank 1 and 1 more' env RANK=0 test_rank
    HALYARD_JOIN_TIMEOUT=100s RANK=2 test_rank 2>bystander &
    HALYARD_JOIN_TIMEOUT=5s fails_with 'for rank 1' env RANK=0 test_rank
    exits_with 1 wait $!
    grep 'rank 0 says: .* for rank 1' bystander
    ;;
  torchrun)
    export WORLD_SIZE=3 MASTER_ADDR=localhost MASTER_PORT TORCHELASTIC_RUN_ID=ours
    MASTER_PORT=$(unused_port 1)
    mkfifo keys
    exec 3<>keys
    RANK=2 test_rank hold >out2 &
    processes=($!)
    RANK=0 test_rank hold <keys >out0 &
    processes+=($!)
    fails_with 'turned rank 1 away' env RANK=1 TORCHELASTIC_RUN_ID=another test_rank
    [[ $(listening_at "${processes[1]}") == 0100007F ]]
    echo nonsense >"/dev/udp/127.0.0.1/$MASTER_PORT"
    echo nonsense >"/dev/tcp/127.0.0.1/$((16#$(listening_at "${processes[1]}" 2)))"
    RANK=1 UCX_TLS=tcp,self test_rank hold >out1 &
    processes+=($!)
    eventually has_all_ranks 3 out0 out1 out2
    for process in "${processes[@]}"; do [[ $(listening_at "$process") == 0100007F ]]; done
    echo >&3
    for process in "${processes[@]}"; do wait "$process"; done
    ;;
  no_network)
    if ! unshare --map-root-user --net true; then
      echo 'SKIPPED because it takes leave to make namespaces'
      exit
    fi
    export XDG_CONFIG_HOME=/proc/none
    unshare --map-root-user --net halyard-run -n 3 test_rank >out
    has_all_ranks 3 out
    WORLD_SIZE=2 MASTER_ADDR=localhost MASTER_PORT=7000 unshare --map-root-user --net \
      bash -ec 'RANK=1 test_rank >out1 & RANK=0 test_rank >out0; wait $!'
    has_all_ranks 2 out0 out1
    ;;
  restarts)
    export WORLD_SIZE=4 MASTER_ADDR=127.0.0.1 HALYARD_MASTER_PORT TORCHELASTIC_RUN_ID=ours
    HALYARD_MASTER_PORT=$(unused_port 2)
    # The first agent has restarted twice, and the second once. Each has left stale ranks behind.
    start_rank 0 0 1
    stale=$!
    start_rank 1 0 2
    processes=($!)
    exits_with 1 wait $stale
    grep 'a later attempt' out0.1
    start_rank 0 0 2
    processes+=($!)
    start_rank 1 0 1
    exits_with 1 wait $!
    grep 'left over from an earlier attempt' out1.1
    start_rank 2 1 0
    stale=$!
    eventually has_callers 2
    start_rank 3 1 1
    processes+=($!)
    exits_with 1 wait $stale
    grep 'left over from an earlier attempt' out2.0
    start_rank 2 1 1
    for process in "${processes[@]}" $!; do wait "$process"; done
    has_all_ranks 4 out0.2 out1.2 out2.1 out3.1
    ;;
  joins)
    export WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 HALYARD_MASTER_PORT
    HALYARD_MASTER_PORT=$(unused_port 3)
    RANK=1 test_joins join_briefly '!touch late' join join_in_child RANK=0 join WORLD_SIZE=1 join >out1 &
    eventually test -e late
    RANK=0 test_joins join join_in_child RANK=1 join WORLD_SIZE= RANK= join >out0
    wait $!
    [[ $(xargs <out0) == '0/2 0/2 1/2 0/1' && $(sed 's/:.*//' out1 | xargs) == 'error 1/2 1/2 0/2 0/1' ]]
    [[ $(RANK=0 test_joins abandon_join WORLD_SIZE=1 join_briefly) == 0/1 ]]
    [[ $(RANK=0 test_joins cancel_join WORLD_SIZE=1 join_briefly | xargs) == 'cancelled 0/1' ]]
    RANK=1 test_joins join_and_unset >out1 &
    [[ $(RANK=0 test_joins join_and_unset) == 0/2 ]]
    wait $!
    ;;
  hydra)
    check_launcher "$3" -launcher fork -hosts 127.0.0.1 -iface lo
    ;;
  open_mpi)
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 PRTE_MCA_if_include=lo
    check_launcher "$3" --oversubscribe
    fails_with 'PMIX_NAMESPACE=gone' env PMIX_NAMESPACE=gone PMIX_RANK=1 \
      HALYARD_PMIX_LIBRARY="$(dirname "$3")/../lib/libpmix.so.2" test_rank
    ;;
esac
