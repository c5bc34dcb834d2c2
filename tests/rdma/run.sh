#!/usr/bin/env bash
# usage: run.sh BUILD_DIR [cable | PROGRAM [ARGUMENT...]]
# Runs tests on a real verbs stack with no card: Debian's kernel with Soft-RoCE, in emulated machines that see this one's
# files read-only, and no network but a cable between two of them. With a test program, only that runs.
# The first run installs QEMU and fetches the kernel with apt, as root.
set -euo pipefail
bin=$(cd "${1:?usage: $0 BUILD_DIR}" && pwd)/bin
[[ -x $bin/rdma_tests ]] || { echo "$0: build the target rdma_tests first" >&2; exit 2; }
[[ $(uname -m) == x86_64 ]] || { echo "$0: the emulated machines are x86-64, and run this machine's programs" >&2; exit 2; }
modules=(virtio_pci virtio_net sch_netem 9pnet_virtio 9p dummy crc32_generic ib_uverbs rdma_rxe)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/halyard/soft-roce
PATH=$PATH:/usr/sbin:/sbin

fetch_kernel() (
  rm -rf "$cache"
  mkdir -p "$cache/modules"
  cd "$cache"
  apt-get update -qq
  apt-get install -y -qq --no-install-recommends qemu-system-x86 busybox-static iproute2 cpio kmod
  apt-get download "$(apt-cache depends linux-image-amd64 | awk '/Depends/ && !seen++ { print $2 }')"
  dpkg -x ./*.deb kernel
  version=$(ls kernel/lib/modules)
  depmod -b kernel "$version"
  modprobe -d kernel -S "$version" --show-depends -a "${modules[@]}" |
    awk '$1 == "insmod" && !seen[$2]++ { print 10 + NR, $2 }' | while read -r n file; do cp "$file" "modules/$n.ko"; done
  cp kernel/boot/vmlinuz-* vmlinuz
  rm -rf kernel ./*.deb
  echo "${modules[*]}" >ready
)
if [[ ! -f $cache/ready || $(<"$cache/ready") != "${modules[*]}" ]] || ! command -v qemu-system-x86_64 >/dev/null; then
  fetch_kernel
fi

work=$(mktemp -d)
trap 'jobs -p | xargs -r kill 2>/dev/null || true; rm -rf "$work"' EXIT
mkdir -p "$work"/root/{bin,host}
cp /bin/busybox "$work/root/bin"
cp -r "$cache/modules" "$work/root"
cat >"$work/root/init" <<'INIT'
#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=524288,cache=loose host /host
mount -t proc none /host/proc; mount -t sysfs none /host/sys; mount -t devtmpfs none /host/dev; mount -t tmpfs none /host/run
mkdir /host/dev/shm
cp /job /host/run/job
chroot /host /bin/bash -e /run/job </host/dev/null >/host/dev/ttyS1 2>&1
echo "tests: status $?"
poweroff -f
INIT
chmod +x "$work/root/init"

# start_machine NAME INTERFACE ADDRESS COMMANDS [QEMU_OPTION...]: in the background, with a card on the interface
start_machine() {
  cat >"$work/root/job" <<JOB
export PATH=/usr/bin:/bin:/usr/sbin:/sbin TMPDIR=/run HOME=/run
ulimit -l unlimited
stty -F /dev/ttyS1 -onlcr
ip link set lo up
ip link add d0 type dummy
ip addr add $3/24 dev $2
ip link set $2 up
rdma link add rxe0 type rxe netdev $2
sleep 2
$4
JOB
  (cd "$work/root" && find . | cpio --quiet -o -H newc) >"$work/$1.cpio"
  timeout -k 5 900 qemu-system-x86_64 -accel tcg -cpu max -m 2048 -display none -no-reboot -nic none \
    -serial "file:$work/$1.console" -serial "file:$work/$1.output" \
    -kernel "$cache/vmlinuz" -initrd "$work/$1.cpio" -append 'console=ttyS0 quiet panic=-1' \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap "${@:5}" </dev/null &
}

# await_machines NAME...
await_machines() {
  wait
  local name status=0
  for name; do
    cat "$work/$name.output"
    grep -q '^tests: status 0' "$work/$name.console" || { tail -n 20 "$work/$name.console" >&2; status=1; }
  done
  return $status
}

# on_one_machine COMMANDS: they find the test programs on their PATH, and RDMA in the place of every fabric
on_one_machine() {
  start_machine alone d0 10.9.0.1 \
    "export PATH=$(printf %q "$bin"):\$PATH UCX_TLS=rc UCX_NET_DEVICES=rxe0:1 TEST_ON_RDMA=1; $1" -smp 2
  await_machines alone
}

# on_the_card COMMAND...: in a machine, also fails unless its card has sent over a thousand packets meanwhile
# shellcheck disable=SC2329 # Its text goes to the machine.
on_the_card() {
  local counter=/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts before
  before=$(<$counter)
  "$@"
  (($(<$counter) > before + 1000))
}

# The first job has its cards on interfaces that lead nowhere, as on separate fabrics.
on_two_machines() {
  local rank job
  # Soft-RoCE takes UCX's 7 retries for no limit, where a card gives up.
  job="WORLD_SIZE=2 MASTER_ADDR=10.9.0.1 HALYARD_KEY='the key of the two machines' HALYARD_PEER_TIMEOUT=25s \
    HALYARD_JOIN_TIMEOUT=300s HALYARD_CONNECT_TIMEOUT=120s UCX_RC_RETRY_COUNT=6 $(printf %q "$bin/rdma_cable_test")"
  for rank in 0 1; do
    start_machine "rank$rank" d0 "10.8.0.$((rank + 1))" "
      ip addr add 10.9.0.$((rank + 1))/24 dev eth0
      ip link set eth0 up
      RANK=$rank MASTER_PORT=7000 $job apart
      rdma link delete rxe0
      rdma link add rxe0 type rxe netdev eth0
      ip link delete d0
      sleep 2
      RANK=$rank MASTER_PORT=7100 $job" \
      -device "virtio-net-pci,netdev=cable,mac=52:54:00:00:00:0$rank,romfile=" \
      -netdev "dgram,id=cable,local.type=unix,local.path=$work/end$rank,remote.type=unix,remote.path=$work/end$((1 - rank))"
  done
  await_machines rank0 rank1
}

if [[ ${2:-} == cable ]]; then
  on_two_machines
elif (($# > 1)); then
  on_one_machine "$(printf '%q ' "${@:2}")"
else
  on_one_machine "$(declare -f on_the_card)
    rdma_tests --durations yes
    on_the_card link_tests --durations yes '*link*,[rdma]'
    on_the_card transfer_tests --durations yes '[any path]'
    on_the_card service_tests --durations yes 'A drain finishes*,*failure reaches*,*drops a stream'
    on_the_card soak 30 1"
  on_two_machines
fi
