"""Drives one job of contender.cpp."""

import os
import select
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

BLOCK_SECONDS = 0.01
MOST_BYTES = 16 << 20
PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Launch:
    command: list[str]
    environment: dict[str, str]


class Contender:
    """A running job, asleep except during `time`."""

    def __init__(self, name: str, launch: Launch, ranks: int, flags: list[str]) -> None:
        self.name = name
        self._folder = tempfile.TemporaryDirectory()
        self._orders = [self._make_fifo(str(rank)) for rank in range(ranks)]
        self._reply = self._make_fifo("reply")
        self._job = subprocess.Popen(
            [*launch.command, self._folder.name, *flags],
            env=os.environ | launch.environment,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
        )

    def _make_fifo(self, name: str) -> int:
        path = Path(self._folder.name, name)
        os.mkfifo(path)
        return os.open(path, os.O_RDWR)

    def time(self, test: str, size: int, steps: int) -> float:
        """Seconds per step."""
        for fifo in self._orders:
            os.write(fifo, f"{test} {size} {steps}\n".encode())
        for _ in range(2 * PATIENCE_SECONDS):
            if select.select([self._reply], [], [], 0.5)[0]:
                return float(os.read(self._reply, 64))
            if self._job.poll() is not None:
                break
        sys.exit(f"{self.name} gave no answer for {test} of {size} bytes")

    def steps_per_block(self, test: str, size: int) -> int:
        steps = 1
        while (seconds := self.time(test, size, steps)) * steps < BLOCK_SECONDS / 8:
            steps *= 8
        return max(2, int(BLOCK_SECONDS / seconds))

    def require_tcp(self) -> None:
        """A library may take shared memory whatever it is told."""
        counter = Path("/sys/class/net/lo/statistics/tx_bytes")
        before = int(counter.read_text())
        self.time("pingpong", 1 << 20, 4)
        self.time("allreduce", 1 << 20, 4)
        if int(counter.read_text()) - before < 16 << 20:
            sys.exit(f"{self.name} did not send its data over TCP")

    def close(self) -> None:
        for fifo in self._orders:
            os.close(fifo)
        try:
            self._job.wait(5)
        except subprocess.TimeoutExpired:
            self._job.terminate()
            self._job.wait(5)
        os.close(self._reply)
        self._folder.cleanup()
