"""Times Halyard's collectives beside Open MPI's, on hosts whose links have a set rate and delay.

The hosts are network namespaces. A ratio is the median over the rounds of Open MPI's time divided
by Halyard's, with whichever of Open MPI's settings makes it lowest. The range is the middle half of
those rounds. Open MPI does not encrypt, so "Halyard" does not either, and "Halyard TLS" does.
"""

import argparse
import json
import sys
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from yardstick import network, rounds
from yardstick.contender import Contender
from yardstick.lineup import HALYARD, lineup_on_hosts

SIZES = [8, 1 << 10, 64 << 10, 2 << 20]
TESTS = ["barrier", "bcast", "reduce", "allreduce", "allgather", "reduce_scatter", "alltoall"]


@dataclass(frozen=True)
class Row:
    test: str
    bytes: int
    us: float
    others_us: dict[str, float]
    ratio: float
    quartiles: tuple[float, float]
    # The same ratio for Halyard's other contenders.
    other_ratios: dict[str, float]


def measure(contenders: list[Contender], test: str, size: int, count: int) -> Row:
    # All take the same steps, since a block's first and last ones cost more where calls overlap.
    steps = dict.fromkeys(
        (each.name for each in contenders), contenders[0].steps_per_block(test, size)
    )
    times = [rounds.take_turns(contenders, test, size, steps) for _ in range(count)]
    us = {name: median(each[name] for each in times) * 1e6 for name in steps}
    ratios = sorted(rounds.ratios(times))
    quartiles = ratios[count // 4], ratios[-1 - count // 4]
    own_us = us.pop(HALYARD)
    others = {name: median(rounds.ratios(times, name)) for name in us if name.startswith(HALYARD)}
    return Row(test, size, own_us, us, median(ratios), quartiles, others)


def require_hosts(contender: Contender) -> None:
    """A library may mistake the namespaces for one host, or use TCP within one."""
    size = 1 << 20
    before = {name: network.bytes_sent(name) for name in ("wire", "lo")}
    contender.time("pingpong", size, 1)
    if any(network.bytes_sent(name) - sent >= size for name, sent in before.items()):
        sys.exit(f"{contender.name} does not use shared memory within a host")
    contender.time("allreduce", size, 1)
    if network.bytes_sent("wire") - before["wire"] < size:
        sys.exit(f"{contender.name} does not use the network between hosts")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench hosts", description=__doc__)
    parser.add_argument("--hosts", type=int, default=2)
    parser.add_argument("--ranks-per-host", type=int, default=2, metavar="RANKS")
    parser.add_argument("--rate", type=int, default=1000, metavar="MBIT", help="a host's, each way")
    parser.add_argument("--delay", type=int, default=200, metavar="US", help="one way")
    parser.add_argument("--old", type=Path, metavar="DIR", help="another build of Halyard to time")
    arguments = rounds.parse_with_common_options(parser, TESTS, SIZES, 11)
    if not 2 <= arguments.hosts <= 254 or arguments.ranks_per_host < 2:
        parser.error("it takes 2 to 254 hosts, of two ranks or more")
    if arguments.rate < 1 or arguments.delay < 0:
        parser.error("the rate must be positive, and the delay not negative")
    return arguments


def start_contenders(arguments: argparse.Namespace, stack: ExitStack) -> list[Contender]:
    links = network.Network(arguments.hosts, arguments.rate, arguments.delay)
    stack.enter_context(network.running(links, arguments.halyard / "bin/switch"))
    each = arguments.ranks_per_host
    jobs = lineup_on_hosts(*rounds.prefixes(arguments), links.addresses, each, arguments.old)
    contenders = []
    for name, launch in jobs.items():
        contender = Contender(name, launch, links.hosts * each, [])
        stack.callback(contender.close)
        require_hosts(contender)
        contenders.append(contender)
    return contenders


def main() -> None:
    arguments = parse_arguments()
    network.enter_own_namespaces()
    rows = []
    with ExitStack() as stack:
        contenders = start_contenders(arguments, stack)
        names = [each.name for each in contenders]
        heads = "".join(f"{name:>15}" for name in names) + "  ratio      range"
        heads += "".join(f"{name.split()[1]:>6}" for name in names[1:] if name.startswith(HALYARD))
        print(f"{'microseconds':<15}{'bytes':>9}{heads}", flush=True)
        for test, size in rounds.cases(arguments):
            row = measure(contenders, test, size, arguments.rounds)
            rows.append(row)
            cells = "".join(f"{us:>15.0f}" for us in (row.us, *row.others_us.values()))
            cells += f"{row.ratio:>7.2f}{row.quartiles[0]:>6.2f}-{row.quartiles[1]:.2f}"
            cells += "".join(f"{ratio:>6.2f}" for ratio in row.other_ratios.values())
            print(f"{test:<15}{size:>9}{cells}", flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(row) for row in rows], indent=1))
    print(rounds.summary((row.ratio, row.test, row.bytes) for row in rows))


if __name__ == "__main__":
    main()
