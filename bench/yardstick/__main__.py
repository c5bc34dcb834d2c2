"""Times Halyard's MPI library beside Open MPI (ob1, UCX, UCC) and MPICH.

All start once and then take turns in blocks of about 10 ms, sleeping in between. A ratio is the
median over the rounds of a peer's time divided by Halyard's, for the peer that makes it lowest.
Above 1, Halyard is faster.
"""

import argparse
import json
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from statistics import median

from yardstick import rounds
from yardstick.contender import MOST_BYTES, Contender
from yardstick.lineup import GAUGE, HALYARD, lineup

SIZES = [8, 1 << 10, 64 << 10, 1 << 20, 16 << 20]
COLLECTIVES = ["barrier", "bcast", "allreduce", "allgather", "alltoall", "reduce_scatter"]
TESTS = ["pingpong", "stream", *COLLECTIVES]
# halo.hpp explains these. The faces are squares of 8 to 512 doubles a side.
HALO_TESTS = ["neighbours", "persistent", "face_x", "face_y", "face_z"]
HALO_SIZES = [512, 8 << 10, 128 << 10, 2 << 20]
# Each with a flush, on a window from MPI_Win_allocate and on one from MPI_Win_create.
ONE_SIDED = [test + memory for memory in ("", "_own") for test in ("put", "get", "accumulate")]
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


def cores_are_near(contenders: list[Contender]) -> bool:
    gauge = next(each for each in contenders if each.name == GAUGE)
    return gauge.time("pingpong", 8, 100) / 2 < NEAR_SECONDS


def measure(contenders: list[Contender], test: str, size: int, count: int) -> Row:
    steps = {each.name: each.steps_per_block(test, size) for each in contenders}
    near: list[rounds.Round] = []
    far: list[rounds.Round] = []
    for _ in range(count):
        (near if cores_are_near(contenders) else far).append(
            rounds.take_turns(contenders, test, size, steps)
        )
    times = near + far
    messages = {"pingpong": 2, "stream": min(WINDOW, MOST_BYTES // max(size, 1))}.get(test, 1)
    us = {name: median(each[name] for each in times) / messages * 1e6 for name in steps}
    parts = (median(rounds.ratios(part)) if len(part) >= 3 else None for part in (near, far))
    return Row(test, size, us.pop(HALYARD), us, median(rounds.ratios(times)), *parts)


def parse_arguments() -> argparse.Namespace:
    table = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    other = table.add_mutually_exclusive_group()
    other.add_argument("--halos", action="store_true", help="the table of halo exchanges instead")
    other.add_argument("--one-sided", action="store_true", help="put, get and accumulate instead")
    parser = argparse.ArgumentParser(
        prog="./dev bench mpi", description=__doc__, parents=[table], allow_abbrev=False
    )
    parser.add_argument("-n", "--ranks", type=int, default=2)
    parser.add_argument("--tcp", action="store_true", help="loopback TCP, not shared memory")
    parser.add_argument("--by-ucx", action="store_true", help="with HALYARD_TRANSPORT=ucx")
    parser.add_argument("--alloc-mem", action="store_true", help="MPI_Alloc_mem, not malloc")
    parser.add_argument("--rewrite", action="store_true", help="also time rewriting the source")
    chosen = table.parse_known_args()[0]
    tests = HALO_TESTS if chosen.halos else ONE_SIDED if chosen.one_sided else TESTS
    sizes = HALO_SIZES if chosen.halos else SIZES
    arguments = rounds.parse_with_common_options(parser, tests, sizes, 21)
    if (chosen.halos or chosen.one_sided) and (arguments.alloc_mem or arguments.rewrite):
        parser.error("--halos and --one-sided take neither --alloc-mem nor --rewrite")
    if arguments.ranks < 2:
        parser.error("it takes two ranks or more")
    return arguments


def start_contenders(arguments: argparse.Namespace, stack: ExitStack) -> list[Contender]:
    flags = ["--alloc-mem"] * arguments.alloc_mem + ["--rewrite"] * arguments.rewrite
    contenders = []
    for name, launch in lineup(*rounds.prefixes(arguments), arguments.ranks, arguments.tcp).items():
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
    cases = rounds.cases(arguments)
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
    print(rounds.summary((row.ratio, row.test, row.bytes) for row in rows))


if __name__ == "__main__":
    main()
