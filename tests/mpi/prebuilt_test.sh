#!/usr/bin/env bash
# Packages that conda-forge built for MPICH give MPICH's answers on Halyard.
# usage: prebuilt_test.sh BIN_DIR PREFIX PACKAGE...
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/support/script.sh
source "$here/../support/script.sh"
prefix=$2
export UCX_NET_DEVICES=lo FI_PROVIDER=tcp FI_TCP_IFACE=lo OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1

# answers PACKAGE OPTION...
answers() {
  if [[ $1 == lammps ]]; then
    halyard-run "${@:2}" "$prefix/bin/lmp" -log none -in "$here/prebuilt/melt.lammps" | grep '^result'
  else
    halyard-run "${@:2}" "$prefix/bin/python" "$here/prebuilt/with_$1.py"
  fi
}

for package in "${@:3}"; do
  for ranks in 2 3; do
    answers "$package" -n $ranks >expected
    [[ -s expected ]]
    answers "$package" -n $ranks --abi mpich --trace trace | diff - expected
    [[ -s trace ]] # Only Halyard writes one.
  done
done
