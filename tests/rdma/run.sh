#!/usr/bin/env bash
# usage: run.sh BUILD_DIR [CATCH_ARGUMENT...]
# Runs rdma_tests on a real verbs stack with no card: Debian's kernel with Soft-RoCE, in an emulated machine that has
# no network and sees this one's files read-only. The first run installs QEMU and fetches the kernel with apt, as root.
set -euo pipefail
tests=$(cd "${1:?usage: $0 BUILD_DIR}" && pwd)/bin/rdma_tests
[[ -x $tests ]] || { echo "$0: build the target rdma_tests first" >&2; exit 2; }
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
  modprobe -d kernel -S "$version" --show-depends -a virtio_pci 9pnet_virtio 9p dummy crc32_generic ib_uverbs rdma_rxe |
    awk '$1 == "insmod" && !seen[$2]++ { print 10 + NR, $2 }' | while read -r n file; do cp "$file" "modules/$n.ko"; done
  cp kernel/boot/vmlinuz-* vmlinuz
  rm -rf kernel ./*.deb
  touch ready
)
if [[ ! -f $cache/ready ]] || ! command -v qemu-system-x86_64 >/dev/null; then fetch_kernel; fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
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
cat >"$work/root/job" <<JOB
export PATH=/usr/bin:/bin:/usr/sbin:/sbin TMPDIR=/run HOME=/run UCX_TLS=rc UCX_NET_DEVICES=rxe0:1
ulimit -l unlimited
stty -F /dev/ttyS1 -onlcr
ip link set lo up
ip link add d0 type dummy
ip addr add 10.9.0.1/24 dev d0
ip link set d0 up
rdma link add rxe0 type rxe netdev d0
sleep 2
$(printf '%q ' "$tests" --durations yes "${@:2}")
JOB
(cd "$work/root" && find . | cpio --quiet -o -H newc) >"$work/root.cpio"

timeout -k 5 900 qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 2048 -display none -no-reboot -nic none \
  -serial "file:$work/console" -serial stdio \
  -kernel "$cache/vmlinuz" -initrd "$work/root.cpio" -append 'console=ttyS0 quiet panic=-1' \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap </dev/null
grep -q '^tests: status 0' "$work/console" || { tail -n 20 "$work/console" >&2; exit 1; }
