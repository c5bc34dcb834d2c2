#!/usr/bin/env bash
# Large jobs. usage: scale_test.sh BIN_DIR MOCK_PMIX CASE [ARGUMENTS]
# shellcheck source=tests/support/script.sh
source "$(dirname "$0")/../support/script.sh"

export HALYARD_PMIX_LIBRARY=$2 HALYARD_KEY='the key of the simulation' UCX_MEM_MMAP_HOOK_MODE=none
in_namespaces=(unshare --map-root-user --net --mount --pid --fork --kill-child --mount-proc)

require_namespaces() {
  PATH=$PATH:/usr/sbin:/sbin "${in_namespaces[@]}" ip link add name a type veth peer name b && return
  echo 'SKIPPED because it takes unshare, ip, veth and leave to make user namespaces'
  exit
}

# simulate ARGUMENTS...: writes to `out`, and each failed rank's error to `job/errors`
simulate() {
  rm -rf job && mkdir job
  (cd job && "${in_namespaces[@]}" simulate_job "$@") >out
  cat out
}

# at_most COUNT LIMIT [WHOSE]: for all ranks, or for `first`, `most` (all others) or `median`
at_most() {
  for whose in ${3:-first most}; do
    (($(awk -v count="$1" -v whose="$whose" \
      '$1 == count { for (i = 2; i < NF; i += 2) if ($i == whose) print $(i + 1) }' out) <= $2))
  done
}

# ranks_that_say PATTERN
ranks_that_say() { grep -Ec -- "$1" job/errors; }

# check_growth LAUNCHER RANKS: with 16 on each host
check_growth() {
  local ranks=$2 hosts=$(($2 / 16)) bits=0
  while ((1 << bits < ranks)); do bits=$((bits + 1)); done
  simulate "$1" "$ranks" 16
  grep -x "$ranks ranks: joined" out
  local directory=$((10 * ranks + 50 * hosts + 4096))
  at_most connections 1 median
  at_most messages 4 median
  at_most sent 1024 median
  at_most received $directory median
  at_most kept $((12 * ranks + 100 * hosts + 8192))
  grep -E '^kept .* median [1-9]' out
  if [[ $1 == torchrun ]]; then
    # A talker has a parent, the other ranks of its host, and up to 8 talkers.
    at_most connections 32 most
    at_most messages 512 most
    at_most descriptors 64 most
    at_most sent $((24 * directory + 64 * ranks)) most
    # Each other host has only rank 0's address to begin with. A call that is slow may be repeated.
    at_most connections $((16 + 2 * hosts)) first
    at_most messages $((128 + 8 * hosts)) first
    at_most descriptors 192 first
    at_most sent $((24 * directory + 64 * ranks + 1024 * hosts)) first
    at_most received $((80 * ranks + 2048 * hosts + 8192))
  else
    at_most requests $((12 + 2 * bits))
    at_most connections $bits
    at_most messages $((7 * bits))
    at_most descriptors $((32 + bits))
    at_most sent $((bits * directory + 32 * ranks))
    at_most received $((directory + 32 * ranks + 256 * hosts))
  fi
}

case $3 in
  growth)
    require_namespaces
    for ranks in "${@:5}"; do check_growth "$4" "$ranks"; done
    ;;
  failures)
    require_namespaces
    # The fourth host has ranks 12 to 15.
    simulate "$4" 64 4 fails
    (($(ranks_that_say 'rank 12 cannot join: no room for a ring') == 64))
    simulate "$4" 64 4 dies
    (($(ranks_that_say 'rank 1[2-5] has gone') == 63))
    if [[ $4 == torchrun ]]; then
      simulate "$4" 64 4 headless
      (($(ranks_that_say 'rank 0 at .* has gone') == 62))
    else
      simulate "$4" 64 4 cut_off
      (($(ranks_that_say 'rank 12 cannot join: connecting to rank 8 .* unreachable') == 64))
    fi
    ;;
  layouts)
    require_namespaces
    for launcher in pmi torchrun; do
      for layout in '12 3' '17 17' '21 1' '45 5 cyclic' '66 6'; do
        read -ra words <<<"$layout"
        simulate $launcher "${words[@]}"
        grep -x "${words[0]} ranks: joined" out
      done
    done
    ;;
  restarts)
    require_namespaces
    simulate torchrun 120 4 killed
    grep -x '120 ranks: joined' out
    simulate torchrun 120 4 stale
    grep -x '120 ranks: joined' out
    (($(ranks_that_say '^0 .*left over from an earlier attempt') == 4))
    ;;
  real)
    ulimit -n 1024
    halyard-run -n "$4" test_rank >out
    has_all_ranks "$4" out
    export WORLD_SIZE=$4 MASTER_ADDR=127.0.0.1 MASTER_PORT
    # Below the ports of `unused_port`, whose slots other tests have.
    while MASTER_PORT=$((10000 + RANDOM % 10000)) && grep -q ":$(printf %04X $MASTER_PORT) " /proc/net/udp*; do :; done
    # shellcheck disable=SC2016 # Each rank expands it.
    halyard-run -n "$4" sh -c 'TORCHELASTIC_RUN_ID=ours RANK=$PMI_RANK exec test_rank' >out
    has_all_ranks "$4" out
    ;;
  any_source)
    require_namespaces
    # Each rank is a node of its own, because it has an IPC namespace of its own. No datagram
    # arrives. Where most ranks leave early, their goodbyes also overflow the others' accept queues.
    status=0
    # shellcheck disable=SC2016 # The inner shell expands it.
    "${in_namespaces[@]}" bash -ec 'PATH=$PATH:/usr/sbin:/sbin; ip link set lo up
      ip rule add pref 2 lookup local; ip rule del pref 0; ip rule add pref 1 ipproto udp prohibit
      [[ $0 != early_leave ]] || echo 32 >/proc/sys/net/core/somaxconn
      timeout -k 5 150 halyard-run -n 80 --keep-going unshare --ipc test_any_source "$0"' "$4" >out || status=$?
    cat out
    if [[ $4 == leave ]]; then
      ((status == 0))
      # Of the 64 ranks that it watches at first, it knows some from the join and the barrier.
      dialled=$(awk '/^dialled/ { print $2 }' out)
      ((dialled >= 48 && dialled <= 64))
      grep 'all other ranks have left' out
    elif [[ $4 == early_leave ]]; then
      ((status == 0))
      grep '^received: Success' out
    else
      ((status == 137))
      grep -E '^received: .*rank 5 ' out
    fi
    ;;
esac
