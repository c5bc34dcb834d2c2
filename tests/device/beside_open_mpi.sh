#!/usr/bin/env bash
# usage: beside_open_mpi.sh PEERS_DIR ROUNDS BYTES...
# Times the yardstick's program on device memory, on Halyard and on CUDA-aware Open MPI with UCX and
# with ob1. They take turns. A ratio is the median over the rounds, for the faster of the two.
set -euo pipefail
peers=$1 rounds=$2 sizes=("${@:3}")
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill 2>/dev/null || true; rm -rf "$work"' EXIT
names=(halyard ucx ob1)
declare -A first second reply

# start NAME COMMAND...
start() {
  local folder=$work/$1 descriptor
  mkdir "$folder"
  mkfifo "$folder"/{0,1,reply}
  "${@:2}" "$folder" --device >&2 </dev/null &
  exec {descriptor}<>"$folder/0" && first[$1]=$descriptor
  exec {descriptor}<>"$folder/1" && second[$1]=$descriptor
  exec {descriptor}<>"$folder/reply" && reply[$1]=$descriptor
}

# order NAME WORDS...
order() {
  echo "${*:2}" >&"${first[$1]}"
  echo "${*:2}" >&"${second[$1]}"
}

# seconds_per_step NAME TEST BYTES STEPS
seconds_per_step() {
  local seconds
  order "$@"
  read -r -t 30 -u "${reply[$1]}" seconds || {
    echo "$1 gave no answer for $2 of $3 bytes" >&2
    exit 1
  }
  echo "$seconds"
}

median() { sort -g | awk '{ values[NR] = $1 } END { print values[int((NR + 1) / 2)] }'; }

mpirun=(env OPAL_PREFIX="$peers" PRTE_PREFIX="$peers" PMIX_PREFIX="$peers" PRTE_MCA_if_include=lo
  PMIX_MCA_pcompress_base_silence_warning=1
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 "UCX_TLS=sm,self,cuda"
  UCX_MODULE_DIR="$peers/lib/ucx"
  "$peers/bin/mpirun" -n 2 --oversubscribe --mca opal_cuda_support 1 --mca osc sm)
start halyard halyard-run -n 2 contender
start ucx "${mpirun[@]}" --mca pml ucx --mca btl self --mca pml_ucx_tls any --mca pml_ucx_devices any "$peers/bin/contender"
start ob1 "${mpirun[@]}" --mca pml ob1 --mca btl self,sm,smcuda "$peers/bin/contender"

printf '%-15s%10s%12s%8s\n' test bytes 'us a step' ratio
for test in pingpong bcast allreduce allgather alltoall reduce_scatter; do
  for bytes in "${sizes[@]}"; do
    declare -A steps
    for name in "${names[@]}"; do
      steps[$name]=$(seconds_per_step "$name" $test "$bytes" 2 | awk '{ print 1 + int(0.01 / $1) }')
    done
    for ((round = 0; round < rounds; ++round)); do
      for name in "${names[@]}"; do seconds_per_step "$name" $test "$bytes" "${steps[$name]}"; done
    done | paste - - - >"$work/times"
    ratio=$(for column in 2 3; do awk "{ print \$$column / \$1 }" "$work/times" | median; done | sort -g | sed -n 1p)
    printf '%-15s%10d%12.2f%8.2f\n' $test "$bytes" "$(awk '{ print $1 * 1e6 }' "$work/times" | median)" "$ratio"
  done
done | awk '{ print; fflush(); sum += log($4) } END { if (NR) printf "Geometric mean %.2f\n", exp(sum / NR) }'

for name in "${names[@]}"; do order "$name" end of orders; done
wait
