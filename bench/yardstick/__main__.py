"""Times Halyard's MPI library beside Open MPI (ob1, UCX, UCC) and MPICH.

All start once and then take turns in blocks of about 10 ms, sleeping in between. A ratio is the
median over the rounds of a peer's time divided by Halyard's, for the peer that makes it lowest.
Above 1, Halyard is faster.
"""

import argparse
import json
import random
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean, median

from yardstick.contender import Contender
from yardstick.lineup import GAUGE, HALYARD, lineup

SIZES = [8, 1 << 10, 64 << 10, 1 << 20, 16 << 20]
COLLECTIVES = ["barrier", "bcast", "allreduce", "allgather", "alltoall", "reduce_scatter"]
TESTS = ["pingpong", "stream", *COLLECTIVES]
WINDOW = 64
# Between cores that share a cache, this peer's 8 bytes take less.
NEAR_SECONDS = 0.3e-6


@dataclass(frozen=True)
class Row:
    test: str
    bytes: int
    us: float
    peers_us: dict[str, float]
    ratio: float
    # The same over only those rounds in which the cores were close, or far apart.
    near: float | None
    far: float | None


Round = dict[str, float]


def lowest_ratio(rounds: list[Round]) -> float:
    peers = rounds[0].keys() - {HALYARD}
    return min(median(each[peer] / each[HALYARD] for each in rounds) for peer in peers)


def cores_are_near(contenders: list[Contender]) -> bool:
    gauge = next(each for each in contenders if each.name == GAUGE)
    return gauge.time("pingpong", 8, 100) / 2 < NEAR_SECONDS


def measure(contenders: list[Contender], test: str, size: int, count: int) -> Row:
    steps = {each.name: each.steps_per_block(test, size) for each in contenders}
    near: list[Round] = []
    far: list[Round] = []
    for _ in range(count):
        order = random.sample(contenders, len(contenders))
        (near if cores_are_near(contenders) else far).append(
            {each.name: each.time(test, size, steps[each.name]) for each in order}
        )
    rounds = near + far
    messages = {"pingpong": 2, "stream": min(WINDOW, SIZES[-1] // max(size, 1))}.get(test, 1)
    us = {name: median(each[name] for each in rounds) / messages * 1e6 for name in steps}
    parts = (lowest_ratio(part) if len(part) >= 3 else None for part in (near, far))
    return Row(test, size, us.pop(HALYARD), us, lowest_ratio(rounds), *parts)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench mpi", description=__doc__)
    for library in ("halyard", "openmpi", "mpich"):
        parser.add_argument(f"--{library}", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("-n", "--ranks", type=int, default=2)
    parser.add_argument("--tcp", action="store_true", help="loopback TCP, not shared memory")
    parser.add_argument("--by-ucx", action="store_true", help="with HALYARD_TRANSPORT=ucx")
    parser.add_argument("--alloc-mem", action="store_true", help="MPI_Alloc_mem, not malloc")
    parser.add_argument("--rewrite", action="store_true", help="also time rewriting the source")
    parser.add_argument("--tests", nargs="+", choices=TESTS, default=TESTS)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, metavar="BYTES")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    arguments = parser.parse_args()
    if arguments.ranks < 2 or arguments.rounds < 1:
        parser.error("it takes two ranks or more, and one round or more")
    if any(size % 4 or not 4 <= size <= SIZES[-1] for size in arguments.sizes):
        parser.error("sizes must be multiples of 4, up to 16 MiB")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"there is no folder {arguments.json.parent}")
    return arguments


def start_contenders(arguments: argparse.Namespace, stack: ExitStack) -> list[Contender]:
    prefixes = (arguments.halyard.resolve(), arguments.openmpi.resolve(), arguments.mpich.resolve())
    flags = ["--alloc-mem"] * arguments.alloc_mem + ["--rewrite"] * arguments.rewrite
    contenders = []
    for name, launch in lineup(*prefixes, arguments.ranks, arguments.tcp).items():
        if arguments.by_ucx:
            launch.environment["HALYARD_TRANSPORT"] = "ucx"
        contender = Contender(name, launch, arguments.ranks, flags)
        stack.callback(contender.close)
        contender.time("barrier", 0, 1)
        if arguments.tcp:
            contender.require_tcp()
        contenders.append(contender)
    return contenders


def main() -> None:
    arguments = parse_arguments()
    cases = [
        (test, size)
        for test in arguments.tests
        for size in ([0] if test == "barrier" else arguments.sizes)
    ]
    rows = []
    with ExitStack() as stack:
        contenders = start_contenders(arguments, stack)
        names = "".join(f"{each.name:>14}" for each in contenders)
        print(f"{'microseconds':<22}{'bytes':>9}{names}  ratio   near    far", flush=True)
        for number, (test, size) in enumerate(cases, 1):
            row = measure(contenders, test, size, arguments.rounds)
            rows.append(row)
            cells = "".join(f"{us:>14.3f}" for us in (row.us, *row.peers_us.values()))
            ratios = (row.ratio, row.near, row.far)
            cells += "".join(f"{ratio:>7.2f}" if ratio else " " * 7 for ratio in ratios)
            progress = f"{number}/{len(cases)}"
            print(f"{progress:<7}{test:<15}{size:>9}{cells}".rstrip(), flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(row) for row in rows], indent=1))
    mean = geometric_mean(row.ratio for row in rows)
    worst = min(rows, key=lambda row: row.ratio)
    print(
        f"Geometric mean {mean:.2f}; lowest {worst.ratio:.2f} ({worst.test}, {worst.bytes} bytes)"
    )


if __name__ == "__main__":
    main()
