"""What the comparisons share: their options, and how rounds of turns become a ratio."""

import argparse
import random
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean, median

from yardstick.contender import MOST_BYTES, Contender
from yardstick.lineup import HALYARD

# Each contender's seconds per step.
Round = dict[str, float]


def take_turns(contenders: list[Contender], test: str, size: int, steps: dict[str, int]) -> Round:
    order = random.sample(contenders, len(contenders))
    return {each.name: each.time(test, size, steps[each.name]) for each in order}


def ratios(rounds: list[Round], own: str = HALYARD) -> list[float]:
    """In each round, the time of the best other library divided by that of `own`."""
    peers = [name for name in rounds[0] if not name.startswith(HALYARD)]
    return min(([each[peer] / each[own] for each in rounds] for peer in peers), key=median)


def summary(rows: Iterable[tuple[float, str, int]]) -> str:
    """Takes each row's ratio, test and size."""
    ordered = sorted(rows)
    mean = geometric_mean(row[0] for row in ordered)
    ratio, test, size = ordered[0]
    return f"Geometric mean {mean:.2f}; lowest {ratio:.2f} ({test}, {size} bytes)"


def cases(arguments: argparse.Namespace) -> list[tuple[str, int]]:
    return [
        (test, size)
        for test in arguments.tests
        for size in ([0] if test == "barrier" else arguments.sizes)
    ]


def parse_with_common_options(
    parser: argparse.ArgumentParser, tests: list[str], sizes: list[int], rounds: int
) -> argparse.Namespace:
    for library in ("halyard", "openmpi", "mpich"):
        parser.add_argument(f"--{library}", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--tests", nargs="+", choices=tests, default=tests)
    parser.add_argument("--sizes", nargs="+", type=int, default=sizes, metavar="BYTES")
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("it takes one round or more")
    if any(size % 4 or not 4 <= size <= MOST_BYTES for size in arguments.sizes):
        parser.error("sizes must be multiples of 4, up to 16 MiB")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"there is no folder {arguments.json.parent}")
    return arguments


def prefixes(arguments: argparse.Namespace) -> tuple[Path, Path, Path]:
    return arguments.halyard.resolve(), arguments.openmpi.resolve(), arguments.mpich.resolve()
