#!/usr/bin/env bash
# usage: programs_test.sh BIN_DIR PROGRAM
# shellcheck source=tests/support/script.sh
source "$(dirname "$0")/../support/script.sh"

# Starts a program with --listen, and sets `server` and `address`.
start_server() {
  mkfifo announcement
  "$@" --listen 127.0.0.1:0 >announcement &
  server=$!
  read -r _ _ address <announcement
}

case $2 in
  ping_pong)
    ping_pong >table 2>errors
    grep 'over shared memory' table
    [[ $(grep -cE '^ *[0-9]+ +[0-9.]+ +[0-9]+$' table) == 8 && ! -s errors ]]
    start_server ping_pong
    UCX_TLS=tcp,self HALYARD_LOG_LEVEL=info ping_pong --connect "$address" >table 2>errors
    grep 'over TCP' table
    grep "connected to $address" errors
    wait "$server"
    fails_with 'Connection refused' ping_pong --connect "$address"
    fails_with "'nonsense'" ping_pong --listen nonsense
    ping_pong --memory shared >table
    grep -E '^ *16777216 ' table
    fails_with 'CUDA driver' env CUDA_VISIBLE_DEVICES= ping_pong --memory device
    ;;
  key_value)
    key_value >output
    [[ $(head -n 3 output | xargs) == 'blue colour shape' ]]
    [[ $(awk '/^halyard_calls_received_total/ { sum += $2 } END { print sum }' output) == 4 ]]
    start_server key_value
    exec 3<announcement
    key_value --connect "$address" colour 'deep blue'
    [[ $(key_value --connect "$address" colour) == 'deep blue' ]]
    fails_with "no key 'shape'" key_value --connect "$address" shape
    kill -TERM "$server"
    grep -E '^halyard_failures_sent_total.* 1$' <&3
    wait "$server"
    ;;
  kv_handoff)
    kv_handoff >output
    grep -F "by the path 'mapped'" output
    grep -Fx '192 of 192 pages are right' output
    UCX_TLS=tcp,self kv_handoff --memory host | grep -Fx '192 of 192 pages are right'
    ;;
  bench_transfer)
    export CUDA_VISIBLE_DEVICES=
    quick=(--sizes 40K --turns 1 --json rows.json)
    halyard-bench transfer "${quick[@]}" --unit Gb/s >table
    grep 'Device memory is left out, because .*CUDA driver' table
    [[ $(grep -c '"path": "mapped"' rows.json) == 2 && $(grep -c '"path": "messages"' rows.json) == 2 ]]
    [[ $(grep -c '"unit": "Gb/s"' rows.json) == 4 && $(grep -c '"threads": 2' rows.json) == 4 ]]
    start_server halyard-bench transfer --tcp
    halyard-bench transfer --connect "$address" --threads 1 --memory shared --path messages "${quick[@]}"
    wait "$server"
    [[ $(grep -c '"transport": "tcp"' rows.json) == 2 ]]
    fails_with 'not mapped: only an allocated' halyard-bench transfer --memory host --path mapped
    fails_with "not 'pinned'" halyard-bench transfer --memory pinned
    fails_with 'for transfer alone' halyard-bench latency --threads 3
    ;;
  info)
    HALYARD_CREDIT_BYTES=131072 halyard-info >report
    grep -E '^  UCX +1\.' report
    grep -E 'transports .*tcp/lo' report
    grep -E 'HALYARD_CREDIT_BYTES +128KiB' report
    grep -F 'over shared memory (sysv' report
    UCX_TLS=tcp,self halyard-info >report
    grep -F 'get no shared memory, because UCX_TLS=tcp,self' report
    grep -F 'over TCP (socket); authenticated by the user id, not encrypted' report
    grep -E 'TCP between hosts +authenticated by the key, and encrypted' report
    grep -E 'RDMA +.*not encrypted' report
    grep -E "Key +from $XDG_CONFIG_HOME/halyard/key" report
    if grep -Ff "$XDG_CONFIG_HOME/halyard/key" report; then exit 1; fi
    UCX_TLS=tcp,self HALYARD_TRANSPORT=UCX halyard-info >report
    grep -E 'over TCP \(tcp/lo\).*open to anyone' report
    fails_with 'HALYARD_KEY is too short' env HALYARD_KEY=secret halyard-info
    fails_with "HALYARD_SPIN='soon'" env HALYARD_SPIN=soon halyard-info
    fails_with "'nonsense'" halyard-info --connect nonsense
    ;;
  bench)
    (($(nproc) >= 2)) || exit 77
    for transport in '' --tcp; do
      halyard-bench latency bandwidth rate --sizes 8,300K --turns 1 --json rows.json $transport
      for key in test bytes memory us baseline_us ratio; do
        [[ $(grep -c "\"$key\":" rows.json) == 8 ]]
      done
    done
    halyard-run -n 2 scaling --json rows.json
    [[ $(grep -c '"kib":' rows.json) == 15 ]]
    fails_with 'cannot write' halyard-bench latency --json no/such/folder.json
    halyard-bench collective -n 3 --sizes 8,300K --turns 1 --json rows.json | grep 'Geometric mean'
    [[ $(grep -c '"ranks": 3' rows.json) == 33 ]]
    fails_with 'give -n' halyard-bench collective
    fails_with 'by itself' halyard-bench latency collective
    HALYARD_SHARED_MEMORY_PEERS=2 halyard-bench calls --clients 3 --sizes 8,300K --turns 1 --json rows.json >table
    grep 'gRPC is left out' table
    grep '2 clients got shared memory and 1 TCP' table
    for key in calls_per_second median_us p99_us; do
      [[ $(grep -c "\"$key\":" rows.json) == 4 ]]
    done
    [[ $(grep -c '"shared_memory_clients": 0' rows.json) == 2 ]]
    halyard-bench calls --clients 3 --sizes 8 --turns 1 --server-threads 2 --json rows.json
    [[ $(grep -c '"server_threads": 2' rows.json) == 2 ]]
    fails_with "HALYARD_SPIN='soon'" env HALYARD_SPIN=soon halyard-bench calls
    fails_with 'for calls alone' halyard-bench latency --clients 3
    export CUDA_VISIBLE_DEVICES=
    halyard-bench memory --sizes 300K --turns 1 --json rows.json >table
    grep 'left out, because .*CUDA driver' table
    for pair in host host-shared shared-host shared; do
      [[ $(grep -c "\"memory\": \"$pair\"" rows.json) == 2 ]]
    done
    [[ $(grep -c '"copy_ratio":' rows.json) == 8 ]]
    fails_with 'needs a GPU' halyard-bench memory --memory host-device
    fails_with "not 'disk'" halyard-bench memory --memory disk
    ;;
esac
