#!/usr/bin/env bash
# usage: network.sh BIN [ARGS]
# Runs the benchmark `network` on two hosts: private network namespaces, joined by a virtual cable.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if [[ -z ${IN_OWN_NAMESPACES:-} ]]; then
  IN_OWN_NAMESPACES=1 exec unshare --map-root-user --net --mount "$0" "$@"
fi
mount -t tmpfs none /run
for host in 0 1; do ip netns add host$host; done
ip -n host0 link add wire type veth peer name wire netns host1
for host in 0 1; do
  ip -n host$host address add 10.0.0.$((host + 1))/24 dev wire
  ip -n host$host link set wire up
  ip -n host$host link set lo up
done
for host in 0 1; do
  until ip -n host$host link show wire | grep -q 'state UP'; do sleep 0.05; done
done

HALYARD_KEY=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export HALYARD_KEY
ulimit -n "$(ulimit -Hn)"
# shellcheck disable=SC2016 # Each rank expands it.
exec "$1/halyard-run" -n 2 sh -c 'exec ip netns exec "host$PMI_RANK" "$@"' - "$1/network" "${@:2}"
