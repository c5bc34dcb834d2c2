"""Hosts that are private network namespaces, joined by switch.cpp."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

SUBNET = "10.0.0.0/24"
ON_HOST = Path(__file__).with_name("on_host.sh")
# A frame of TCP's usual 64 KiB would hold a slow port for longer than its delay.
LARGEST_SEGMENT = 18 << 10


@dataclass(frozen=True)
class Network:
    hosts: int
    megabits: int
    delay_us: int

    @property
    def addresses(self) -> list[str]:
        return [f"10.0.0.{host + 1}" for host in range(self.hosts)]


def run(command: str) -> str:
    return subprocess.run(command.split(), check=True, stdout=subprocess.PIPE, text=True).stdout


def enter_own_namespaces() -> None:
    """Starts this program again where it needs no privilege, and cannot reach the real network."""
    if "IN_OWN_NAMESPACES" not in os.environ:
        more = {"IN_OWN_NAMESPACES": "1", "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
        unshare = ["unshare", "--map-root-user", "--net", "--mount"]
        os.execvpe(unshare[0], [*unshare, *sys.orig_argv], os.environ | more)
    run("mount -t tmpfs none /run")
    run("ip link set lo up")


def add_host(number: int, address: str, megabits: int) -> None:
    host = f"host{number}"
    run(f"ip netns add {host}")
    run(f"ip link set port{number} netns {host} name wire address 02:00:00:00:00:{number:02x}")
    run(f"ip -n {host} link set wire mtu 9000 gso_max_size {LARGEST_SEGMENT} up")
    run(f"ip -n {host} link set lo up")
    run(f"ip -n {host} address add {address}/24 dev wire noprefixroute")
    run(f"ip -n {host} route add {SUBNET} dev wire congctl cubic")
    # The contenders sleep between their turns, which must not send TCP back to its slow start.
    run(f"ip netns exec {host} sysctl -q net.ipv4.tcp_slow_start_after_idle=0")
    # The switch limits what a host receives, and this what it sends.
    limits = f"rate {megabits}mbit burst {2 * LARGEST_SEGMENT} limit 64m"
    run(f"tc -n {host} qdisc add dev wire root tbf {limits}")
    while "NO-CARRIER" in run(f"ip -n {host} link show wire"):
        time.sleep(0.02)


@contextmanager
def running(network: Network, switch: Path) -> Iterator[None]:
    settings = map(str, (network.hosts, network.megabits, network.delay_us))
    with subprocess.Popen(
        [switch, *settings], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as job:
        if not (job.stdout and job.stdout.readline()):
            sys.exit("the switch did not start")
        for number, address in enumerate(network.addresses):
            add_host(number, address, network.megabits)
        yield


def bytes_sent(interface: str) -> int:
    """By the first host."""
    return int(run(f"ip netns exec host0 cat /sys/class/net/{interface}/statistics/tx_bytes"))
