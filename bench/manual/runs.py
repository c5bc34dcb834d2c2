"""The benchmarks whose figures the manual gives, and their results."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
RESULTS = ROOT / "build/bench"

# The arguments of `./dev bench`.
RUNS = {
    "mpi": "mpi --rounds 41",
    "mpi-rewrite": "mpi --rewrite --sizes 200 6000 20000 262144 4194304",
    "mpi-by-ucx": "mpi --by-ucx",
    "mpi-alloc-mem": "mpi --alloc-mem --sizes 65536 1048576 16777216 --rounds 41",
    "mpi-8-ranks": "mpi -n 8 --tests barrier bcast allreduce alltoall",
    "mpi-tcp": "mpi --tcp",
    "one-sided": "mpi --one-sided",
    "halos": "mpi --halos",
    "hosts": "hosts --rounds 21",
    "hosts-4": "hosts --hosts 4 --delay 500 --rounds 9",
    "network": "network",
    "calls": "calls",
    "recovery": "recovery",
    "scaling": "scaling",
    "ucx": "latency rate --sizes 8,1K,64K,1M,16M",
    "ucx-tcp": "latency rate --sizes 8,1K,64K,1M,16M --tcp",
    "memory": "memory --sizes 8,64K,1M,16M --turns 11",
    "transfer": "transfer --memory host,shared --threads 1 --sizes 32K,1M,16M --turns 7",
    "transfer-tcp": "transfer --memory host --threads 1 --sizes 32K,1M --turns 7 --tcp",
    "collective": "collective -n 2 --turns 11",
}

Row = dict[str, Any]


def describe_host() -> str:
    text = Path("/proc/cpuinfo").read_text()
    facts = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", text, re.MULTILINE))
    processor = facts.get("model name", os.uname().machine)
    if "cpu family" in facts:
        processor += f" (family {facts['cpu family']}, model {facts['model']})"
    virtual = "virtual " if "hypervisor" in text else ""
    return f"{len(os.sched_getaffinity(0))} {virtual}cores of an {processor}"


def measure(names: list[str]) -> None:
    RESULTS.mkdir(parents=True, exist_ok=True)
    start = time.monotonic()
    for number, name in enumerate(names, 1):
        arguments = RUNS[name]
        minutes = (time.monotonic() - start) / 60
        print(
            f"\n=== {number}/{len(names)} at {minutes:.1f} min: ./dev bench {arguments}", flush=True
        )
        command = [f"{ROOT}/dev", "bench", *arguments.split(), "--json", f"{RESULTS}/{name}.json"]
        if subprocess.run(command).returncode != 0:
            sys.exit(f"./dev bench {arguments} failed, so the manual is as it was")


def measure_all() -> None:
    (RESULTS / "host.json").unlink(missing_ok=True)
    measure(list(RUNS))
    # Last, so that nothing is drawn from a series that was cut short.
    (RESULTS / "host.json").write_text(json.dumps(describe_host()))


def read(name: str) -> Any:
    path = RESULTS / f"{name}.json"
    try:
        return json.loads(path.read_text())
    except (OSError, ValueError) as error:
        sys.exit(f"cannot read {path}: {error}; run ./dev bench first")
