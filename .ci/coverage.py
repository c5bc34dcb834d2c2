"""Prints line coverage by layer from gcovr's summary: coverage.py SUMMARY.json"""

import json
import sys
from collections import Counter
from pathlib import Path


def main() -> None:
    lines: Counter[str] = Counter()
    covered: Counter[str] = Counter()
    for file in json.loads(Path(sys.argv[1]).read_text())["files"]:
        for row in (Path(file["filename"]).parts[1], "all"):
            lines[row] += file["line_total"]
            covered[row] += file["line_covered"]
    for row in sorted(lines, key=lambda name: (name == "all", name)):
        print(f"{row:14}{covered[row]:6} of {lines[row]:5} lines {covered[row] / lines[row]:7.1%}")


if __name__ == "__main__":
    main()
