#!/usr/bin/env bash
# usage: run [RESULTS_DIR]
# Tests and times Halyard's CUDA path. Every step runs, and any failure or skipped test fails it.
set -uo pipefail
bundle=$(cd "$(dirname "$0")" && pwd)
results=${1:-$bundle/results}
mkdir -p "$results" || exit
export PATH=$bundle/bin:$PATH UCX_MODULE_DIR=$bundle/lib/ucx UCX_NET_DEVICES=lo
budget=450
failed=()

# step NAME SECONDS COMMAND...: within what is left of the budget, with its output in NAME.txt
step() {
  local name=$1 limit=$(($2 < budget - SECONDS ? $2 : budget - SECONDS))
  echo "=== $name (at $SECONDS s)"
  ((limit > 0)) && timeout -k 3 "$limit" "${@:3}" >"$results/$name.txt" 2>&1 </dev/null && return
  failed+=("$name")
  tail -n 60 "$results/$name.txt"
  return 1
}

step info 60 halyard-info
grep -E '^  GPU +device' "$results/info.txt" || {
  grep -E '^  GPU' "$results/info.txt"
  echo "FAILED: there is no GPU"
  exit 1
}
stand_in=$(grep -c 'Stand-in' "$results/info.txt")

# Each test has a process of its own. Otherwise an earlier one's memory may be freed while a later one
# blocks a queue, and that free would wait for the queue.
each_test() {
  local name status=0
  device_tests --list-tests --verbosity quiet '~[stand-in]~[hosts]' >"$results/names.txt" || return
  while read -r name; do
    device_tests "${name//,/\\,}" --durations yes --reporter compact </dev/null || status=1
  done <"$results/names.txt"
  return $status
}
export -f each_test
export results

# UCX's hooks for host memory only slow the start of each of the tests' many processes.
step tests 200 env UCX_MEM_MMAP_HOOK_MODE=none bash -c each_test &&
  echo "$(wc -l <"$results/names.txt") tests have passed"
grep -i 'skipped' "$results/tests.txt" && failed+=(skips)
step mpi 30 bash "$bundle/tests/device/mpi_test.sh" "$bundle/bin"
step examples 50 bash "$bundle/tests/device/examples_test.sh" "$bundle/bin"

# beside_peers KIND ROUNDS BYTES...
beside_peers() {
  [[ -f $bundle/peers.tar.gz ]] || return 0
  local folder
  folder=$(mktemp -d)
  tar -xzf "$bundle/peers.tar.gz" -C "$folder"
  local with_theirs=(env UCX_MODULE_DIR="$folder/peers/lib/ucx" bash)
  step perftest 50 "${with_theirs[@]}" "$bundle/tests/device/perftest.sh" "$folder/peers" "$1" "${@:3}"
  step open_mpi 80 bash "$bundle/tests/device/beside_open_mpi.sh" "$folder/peers" "${@:2}"
  rm -r "$folder"
}

if ((stand_in)); then
  step memory 120 halyard-bench memory --sizes 64K --turns 1 --memory device,host-device,managed-pinned
  step transfer 120 halyard-bench transfer --sizes 64K --turns 1 --memory device
  beside_peers host 1 65536 # CUDA's runtime, which ucx_perftest uses, refuses the stand-in.
  echo "This is a rehearsal, so no time is kept."
  rm -f "$results"/{tests,memory,transfer,perftest,open_mpi}.txt
else
  step memory 110 halyard-bench memory --turns 5 --json "$results/memory.json"
  beside_peers cuda 7 8 65536 1048576 16777216
  step transfer 40 halyard-bench transfer --turns 5 --sizes 32K,1M,16M --memory device --json "$results/transfer.json"
  step ping_pong 20 ping_pong --memory device
  cat "$results"/{memory,perftest,open_mpi,transfer}.txt 2>/dev/null
fi

((${#failed[@]} == 0)) || {
  echo "FAILED: ${failed[*]}"
  exit 1
}
echo "Passed in $SECONDS s. The output is in $results."
