"""Draws a trace's operations as a timeline: draw_trace.py TRACE.json PICTURE.svg"""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch

Record = dict[str, Any]

AT_ONCE = "ended within its call"
COLOURS = {"waiting": "#e8a33d", "moving": "#2a7ab9", AT_ONCE: "0.6"}
LEFT_OUT = {"join", "send_receive", "arrival"}
LANE = 0.26


def read_slices(records: list[Record]) -> list[Record]:
    slices = [record for record in records if record["ph"] == "X"]
    begun: dict[int, Record] = {}
    for record in records:
        if record["ph"] == "B":
            begun[record["tid"]] = record
        elif record["ph"] == "E":
            start = begun.pop(record["tid"])["ts"]
            slices.append({**record, "ts": start, "dur": record["ts"] - start})
    return [each for each in slices if each["name"] not in LEFT_OUT]


def main(trace: Path, picture: Path) -> None:
    records: list[Record] = json.loads(trace.read_text() + "]")
    ranks = {
        r["pid"]: r["args"]["sort_index"] for r in records if "sort_index" in r.get("args", {})
    }
    slices = read_slices(records)
    origin = min(each["ts"] for each in slices)

    def place(record: Record) -> tuple[float, float]:
        lane = record["tid"] - record["pid"] - 2
        return (record["ts"] - origin) / 1000, ranks[record["pid"]] + lane * LANE

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    axes = figure.subplots()
    for each in sorted(slices, key=lambda each: each["name"] in COLOURS):
        start, row = place(each)
        colour = COLOURS.get(each["name"], COLOURS[AT_ONCE])
        axes.barh(row, each["dur"] / 1000, 0.9 * LANE, start, color=colour)
        if each["name"] not in COLOURS and each["dur"] > 5000:
            axes.text(start + 0.3, row, each["name"], va="center", fontsize=7)
    sends = {record["id"]: record for record in records if record["ph"] == "s"}
    for end in (record for record in records if record["ph"] == "f"):
        style = {"arrowstyle": "->", "color": "0.25", "linewidth": 0.6, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", place(end), place(sends[end["id"]]), arrowprops=style)

    axes.set_yticks(sorted(ranks.values()), [f"rank {rank}" for rank in sorted(ranks.values())])
    axes.invert_yaxis()
    axes.set_xlabel("Milliseconds")
    axes.spines[["top", "right"]].set_visible(False)
    keys = [Patch(color=colour, label=name) for name, colour in COLOURS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    with rc_context({"svg.hashsalt": "halyard", "svg.fonttype": "none"}):
        figure.savefig(picture, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
