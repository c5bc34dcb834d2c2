"""Ratios against MPI as bars."""

from pathlib import Path

from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure

from manual.runs import Row
from manual.tables import size_name

BAR = 0.17


def draw_ratios(rows: list[Row], title: str, path: Path) -> None:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    axes = figure.subplots()
    tests = list(dict.fromkeys(row["test"] for row in rows))
    sizes = sorted({row["bytes"] for row in rows} - {0})
    for size in (*sizes, 0):
        chosen = [row for row in rows if row["bytes"] == size]
        shift = (sizes.index(size) - (len(sizes) - 1) / 2) * BAR if size else 0
        bars = axes.bar(
            [tests.index(row["test"]) + shift for row in chosen],
            [row["ratio"] - 1 for row in chosen],
            width=0.9 * BAR,
            bottom=1,
            color=colormaps["viridis_r"]((sizes.index(size) + 1) / (len(sizes) + 1))
            if size
            else "grey",
            label=size_name(size) if size else None,
        )
        axes.bar_label(bars, [f"{row['ratio']:.1f}" for row in chosen], fontsize=7.5, padding=1)

    ratios = [row["ratio"] for row in rows]
    ticks = [2.0**power for power in range(-4, 7)]
    axes.set_yscale("log")
    axes.set_yticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.set_ylim(min(*ratios, 0.6) / 1.25, max(ratios) * 1.25)
    axes.minorticks_off()
    axes.set_xticks(range(len(tests)), tests)
    axes.set_xmargin(0.01)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.grid(axis="y", color="0.9")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_ylabel("Best peer's time ÷ Halyard's")
    axes.set_title(title, loc="left")
    figure.legend(loc="outside lower center", ncols=len(sizes), frameon=False)
    path.parent.mkdir(exist_ok=True)
    # With no date and no random ids, the same figures give the same file.
    with rc_context({"svg.hashsalt": "halyard", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
