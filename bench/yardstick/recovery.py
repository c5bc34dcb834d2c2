"""Times from a rank's SIGKILL to the last survivor's allreduce on the shrunken communicator.

Each kill is of a random rank at a random moment, in a new job of survivor.cpp. Halyard and Open MPI
take turns. The run fails if a job of Halyard's hangs, crashes or disagrees.
"""

import argparse
import json
import math
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from yardstick.contender import Launch
from yardstick.lineup import HALYARD, lineup_for_recovery

FAULTS = ["hangs", "exit_hangs", "crashes", "disagreements"]
DELAYS_US = (1_000, 10_000)


@dataclass
class Tally:
    kills: int = 0
    times_ms: list[float] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)

    def percentile(self, percent: int) -> float | None:
        """By nearest rank, over the kills after which all survivors got the right result."""
        ordered = sorted(self.times_ms)
        return ordered[math.ceil(len(ordered) * percent / 100) - 1] if ordered else None

    def row(self, library: str) -> dict[str, Any]:
        percents = {"median_ms": 50, "p99_ms": 99, "longest_ms": 100}
        return (
            {"library": library, "kills": self.kills}
            | {key: self.percentile(percent) for key, percent in percents.items()}
            | {fault: self.faults[fault] for fault in FAULTS}
        )


def run_job(launch: Launch, arguments: list[str], limit: float) -> tuple[str, bool]:
    """The job's output, and whether it ended within the limit."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        job = subprocess.Popen(
            [*launch.command, *arguments],
            env=os.environ | launch.environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        # Popen's own timeout would wake up again and again, and take a core from the ranks.
        waiter = threading.Thread(target=job.wait)
        waiter.start()
        waiter.join(limit)
        has_ended = not waiter.is_alive()
        for end in (job.terminate, job.kill):  # Either launcher passes the first on to its ranks.
            end()
            waiter.join(5)
        output.seek(0)
        return output.read(), has_ended


def times_of(event: str, output: str) -> list[int]:
    return [int(time) for time in re.findall(rf"^{event} \d+ (\d+)$", output, re.MULTILINE)]


def kill_once(name: str, launch: Launch, tally: Tally, options: argparse.Namespace) -> None:
    arguments = [str(random.randrange(options.ranks)), str(random.randint(*DELAYS_US))]
    output, has_ended = run_job(launch, arguments, options.limit)
    killed, recovered = times_of("killed", output), times_of("recovered", output)
    has_recovered = len(killed) == 1 and len(recovered) == options.ranks - 1
    tally.kills += 1
    if has_recovered:
        tally.times_ms.append((max(recovered) - killed[0]) / 1e6)
    if times_of("disagreed", output):
        fault = "disagreements"
    elif not has_ended:
        fault = "exit_hangs" if has_recovered else "hangs"
    elif not has_recovered or len(times_of("finalized", output)) != len(recovered):
        fault = "crashes"
    else:
        return
    tally.faults[fault] += 1
    print(f"One more of {name}'s {fault}: survivor {' '.join(arguments)}", file=sys.stderr)
    if name == HALYARD:
        print(output, file=sys.stderr)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench recovery", description=__doc__)
    for library in ("halyard", "openmpi"):
        parser.add_argument(f"--{library}", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("-n", "--ranks", type=int, default=8)
    parser.add_argument("--kills", type=int, default=1000, help="of Halyard's ranks")
    parser.add_argument("--openmpi-kills", type=int, default=200, help="spread among those")
    parser.add_argument(
        "--limit", type=float, default=10, help="seconds until a job counts as hung"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    options = parser.parse_args()
    if not 2 <= options.ranks <= 63:
        parser.error("it takes 2 to 63 ranks")
    if options.kills < 1 or options.openmpi_kills < 0 or not options.limit > 0:
        parser.error("--kills and --limit must be positive, and --openmpi-kills not negative")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"there is no folder {options.json.parent}")
    return options


def main() -> None:
    options = parse_arguments()
    jobs = lineup_for_recovery(options.halyard.resolve(), options.openmpi.resolve(), options.ranks)
    counts = {name: options.kills if name == HALYARD else options.openmpi_kills for name in jobs}
    turns = sorted((kill / count, name) for name, count in counts.items() for kill in range(count))
    tallies = {name: Tally() for name, count in counts.items() if count}
    for number, (_, name) in enumerate(turns, 1):
        kill_once(name, jobs[name], tallies[name], options)
        if number % 100 == 0:
            print(f"{number}/{len(turns)} kills", flush=True)
    rows = [tally.row(name) for name, tally in tallies.items()]
    for line in (list(rows[0]), *(list(row.values()) for row in rows)):
        cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in line)
        print("".join(f"{cell:>14}" for cell in cells))
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))
    if tallies[HALYARD].faults:
        sys.exit("Halyard did not recover from every kill")


if __name__ == "__main__":
    main()
