"""Runs all benchmarks, unless told to `draw`, and rewrites the manual's charts and tables.

`update NAME...` measures and rewrites only the named tables.
"""

import re
import sys
from pathlib import Path

from manual import runs, tables
from manual.chart import draw_ratios

CHARTS = {"mpi": "Two ranks in shared memory", "mpi-tcp": "Two ranks over TCP on loopback"}
MARKED = re.compile(r"<!-- bench: (\S+) -->\n.*?<!-- end -->", re.DOTALL)


def rewrite(page: Path, parts: dict[str, str]) -> None:
    def filled(mark: re.Match[str]) -> str:
        if mark[1] not in parts:
            return mark[0]
        return f"<!-- bench: {mark[1]} -->\n{parts[mark[1]]}\n<!-- end -->"

    page.write_text(MARKED.sub(filled, page.read_text()))
    print(f"Rewrote {page}")


def update(names: list[str]) -> None:
    # The charts and the summaries are made from the runs against MPI, and would fall out of step.
    separate = [name for name in runs.RUNS if name not in tables.MPI_TITLES]
    if not set(names) <= set(separate):
        sys.exit(f"bench update takes some of: {', '.join(separate)}")
    runs.measure(names)
    parts = {name: tables.figures(name, runs.read(name)) for name in names}
    rewrite(runs.ROOT / "docs/performance.md", parts)


def main() -> None:
    if sys.argv[1:2] == ["update"]:
        return update(sys.argv[2:])
    if sys.argv[1:] != ["draw"]:
        runs.measure_all()
    host = runs.read("host")
    results = {name: runs.read(name) for name in runs.RUNS}
    for name, title in CHARTS.items():
        path = runs.ROOT / f"docs/images/{name}.svg"
        draw_ratios(results[name], f"{title}: above the line, Halyard is faster", path)
        print(f"Drew {path}")
    parts = {name: tables.figures(name, rows) for name, rows in results.items()}
    parts["headline"] = f"On {host}:\n\n{tables.headline(results)}"
    parts["distance"] = tables.by_distance(results)
    for page in ("README.md", "docs/performance.md"):
        rewrite(runs.ROOT / page, parts)


if __name__ == "__main__":
    main()
