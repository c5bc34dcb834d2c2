"""Results as Markdown."""

from collections.abc import Callable, Iterable
from itertools import groupby
from statistics import geometric_mean, median
from typing import Any

from manual.runs import RUNS, Row

MPI_TITLES = {
    "mpi": "Shared memory, `malloc`",
    "mpi-rewrite": "Shared memory, other sizes, with freshly written data",
    "mpi-by-ucx": "Shared memory, `HALYARD_TRANSPORT=ucx`",
    "mpi-alloc-mem": "Shared memory, `MPI_Alloc_mem`, from 64 KiB",
    "mpi-8-ranks": "Collectives of 8 ranks, against Open MPI only",
    "mpi-tcp": "TCP on loopback",
}


def size_name(size: int) -> str:
    for shift, unit in ((20, "MiB"), (10, "KiB")):
        if size and size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size:,} B"


def three_digits(value: float) -> str:
    return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def table(heads: list[str], lines: Iterable[list[str]]) -> str:
    rule = "|---|" + "--:|" * (len(heads) - 1)
    first, *rest = ("| " + " | ".join(cells) + " |" for cells in (heads, *lines))
    return "\n".join([first, rule, *rest])


def by_size(rows: list[Row], title: Callable[[Row], str]) -> str:
    """A line for each title and a column for each size. A barrier stands in the first."""
    sizes = sorted({row["bytes"] for row in rows if row.get("test") != "barrier"})
    lines: dict[str, list[str]] = {}
    for row in rows:
        cells = lines.setdefault(title(row), [""] * len(sizes))
        ratio = f"{row['ratio']:.2f}"
        ratio = f"**{ratio}**" if float(ratio) < 1 else ratio
        column = sizes.index(row["bytes"]) if row["bytes"] in sizes else 0
        cells[column] = f"{three_digits(row['us'])} ({ratio})"
    return table(["", *map(size_name, sizes)], ([name, *cells] for name, cells in lines.items()))


def title_of(run: str, row: Row) -> str:
    if run.startswith("transfer"):
        return f"`{row['memory']}`, `{row['path']}`, {row['blocks']} at once"
    return f"`{row['test']}`" + (f", `{row['memory']}`" if run == "memory" else "")


def growth(rows: list[Row]) -> str:
    lines = []
    for name in dict.fromkeys(row["test"] for row in rows):
        loads = [row for row in rows if row["test"] == name]
        times = [f"{three_digits(row['us'])} ({three_digits(row['ratio'])})" for row in loads]
        memory = [f"{row['kib']:,.0f}" for row in loads]
        lines.append([f"{loads[0]['count']} {name}", times[0].split()[0], *times[1:], *memory])
    heads = [f"{unit} at {factor}×" for unit in ("µs", "KiB") for factor in (1, 10, 100)]
    return table(["Load", *heads], lines)


def third_contender(run: str, rows: list[Row]) -> str:
    """A sentence on UCX in other settings than the baseline's, where the run times that."""
    if run.startswith("ucx"):
        rival = "From 64 KiB, against UCX in Halyard's own settings"
        ratios = [row["tuned_ratio"] for row in rows if row["bytes"] >= 64 << 10]
    elif run.startswith("transfer"):
        rival = "Against UCX in its default mode, which reports no peer errors"
        ratios = [row["default_ratio"] for row in rows]
    else:
        return ""
    return f"\n\n{rival}, the ratios are {min(ratios):.2f} to {max(ratios):.2f}."


def network(result: Row) -> str:
    others = result["others"]
    rows = [
        row | {"test": f"`{row['test']}`, {way}", "us": row[time], "ratio": row[ratio]}
        for way, time, ratio in (
            ("encrypted", "us", "ratio"),
            ("encrypted, against the bound", "us", "bound_ratio"),
            ("`HALYARD_TRANSPORT=ucx`", "ucx_us", "ucx_ratio"),
        )
        for row in result["rows"]
    ]
    return (
        f"{by_size(rows, lambda row: row['test'])}\n\n"
        f"One core encrypts {others['cipher_gb_per_second']:.1f} GB/s. "
        f"Each of {others['idle_clients']:,} idle, encrypted clients takes "
        f"{others['kib_per_client']:.0f} KiB of its listener's process.\n"
        f"Beside them, a ping-pong of 8 B runs at {others['crowded_ratio']:.2f} of its speed."
    )


def across_hosts(rows: list[Row]) -> str:
    encrypted = [row["other_ratios"]["Halyard TLS"] for row in rows]
    spread = median(row["quartiles"][1] - row["quartiles"][0] for row in rows)
    return (
        f"{by_size(rows, lambda row: title_of('hosts', row))}\n\n"
        f"The geometric mean is {mean_of(rows, 'ratio')}. In a typical cell, the middle half of "
        f"the turns' ratios spans {spread:.2f}.\n"
        f"With encryption the mean is {geometric_mean(encrypted):.2f}, "
        f"and the lowest ratio {min(encrypted):.2f}."
    )


def against_target(ratio: float, target: float) -> str:
    return f"**{three_digits(ratio)}**" if ratio < target else three_digits(ratio)


def calls(rows: list[Row]) -> str:
    """A table of rates and one of latencies, each with a line for a size and number of clients."""
    rates, latencies = [], []
    for (size, clients), group in groupby(rows, lambda row: (row["bytes"], row["clients"])):
        case = list(group)
        ours = [row for row in case if "ratio" in row]
        rivals = [row for row in case if "ratio" not in row]
        title = f"{size_name(size)} × {clients:,}"
        rates.append([title, f"{max(row['calls_per_second'] for row in rivals):,.0f}"])
        latencies.append([title, percentiles(min(rivals, key=lambda row: row["p99_us"]))])
        for row in ours:
            ratio = against_target(row["ratio"], row["target"])
            rates[-1].append(f"{row['calls_per_second']:,.0f} ({ratio})")
            latencies[-1].append(f"{percentiles(row)} ({against_target(row['p99_ratio'], 1)})")
        rates[-1].append(f"{ours[-1]['shared_memory_clients']:,}")
    ways = ["gRPC", "Halyard over TCP", "Halyard by default"]
    compared = [row for row in rows if "ratio" in row]
    met = sum(row["ratio"] >= row["target"] and row["p99_ratio"] > 1 for row in compared)
    lost = sum(min(row["ratio"], row["p99_ratio"]) < 1 for row in compared)
    return (
        f"Calls per second:\n\n"
        f"{table(['Size × clients', *ways, 'Clients in shared memory'], rates)}\n\n"
        f"The median and the 99th percentile of latency, in µs:\n\n"
        f"{table(['Size × clients', *ways], latencies)}\n\n"
        f"Halyard meets both targets in {met} of {len(compared)} cases, "
        f"and loses to gRPC in {lost or 'none'}."
    )


def percentiles(row: Row) -> str:
    return f"{three_digits(row['median_us'])} / {three_digits(row['p99_us'])}"


def recovery(rows: list[Row]) -> str:
    times = {"median_ms": "Median", "p99_ms": "99th percentile", "longest_ms": "Longest"}
    faults = {
        "hangs": "Hangs",
        "exit_hangs": "Hangs at exit",
        "crashes": "Crashes",
        "disagreements": "Disagreements",
    }
    lines = (
        [row["library"], f"{row['kills']:,}"]
        + ["" if row[key] is None else f"{three_digits(row[key])} ms" for key in times]
        + [f"{row[key]:,}" for key in faults]
        for row in rows
    )
    verdict = "meets" if rows[0]["p99_ms"] <= 50 else "**misses**"
    return (
        f"{table(['', 'Kills', *times.values(), *faults.values()], lines)}\n\n"
        f"Halyard {verdict} the target of 50 ms at the 99th percentile."
    )


def figures(run: str, result: Any) -> str:
    if run == "network":
        text = network(result)
    elif run.startswith("hosts"):
        text = across_hosts(result)
    elif run == "calls":
        text = calls(result)
    elif run == "recovery":
        text = recovery(result)
    elif run == "scaling":
        text = growth(result)
    else:
        text = by_size(result, lambda row: title_of(run, row)) + third_contender(run, result)
    return f"```sh\n./dev bench {RUNS[run]}\n```\n\n{text}"


def mean_of(rows: list[Row], key: str) -> str:
    ratios = [row[key] for row in rows if row[key]]
    return f"{geometric_mean(ratios):.2f}" if ratios else ""


def headline(results: dict[str, list[Row]]) -> str:
    lines = []
    for run, title in MPI_TITLES.items():
        rows = results[run]
        lowest = min(rows, key=lambda row: row["ratio"])
        lost = f"{sum(round(row['ratio'], 2) < 1 for row in rows)} of {len(rows)}"
        worst = f"{lowest['ratio']:.2f} (`{lowest['test']}`, {size_name(lowest['bytes'])})"
        lines.append([title, mean_of(rows, "ratio"), lost, worst])
    return table(["", "Geometric mean", "Cases lost", "Lowest"], lines)


def by_distance(results: dict[str, list[Row]]) -> str:
    lines = []
    for run in ("mpi", "mpi-alloc-mem"):
        cells = [MPI_TITLES[run]]
        for key in ("near", "far"):
            count = sum(row[key] is not None for row in results[run])
            cells.append(
                f"{mean_of(results[run], key)} over {count} cases" if count else "Not seen"
            )
        lines.append(cells)
    return table(["Geometric mean", "Cores near", "Cores far"], lines)
