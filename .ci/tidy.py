"""Runs clang-tidy on sources: tidy.py BUILD_DIR FILE...

Most of a small file's time goes into the headers of Asio and the standard library. So files
with the same folder and flags are checked as one text. If that fails, their own verdicts count.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

FILES_PER_BATCH = 14


def can_join_others(file: Path) -> bool:
    text = file.read_text()
    # Another file's use of the name would hide that a using-declaration has none.
    names = re.findall(r"^\s*using [\w:]+::(\w+);", text, re.MULTILINE)
    if any(len(re.findall(rf"\b{name}\b", text)) == 1 for name in names):
        return False
    # One that includes nothing is quick alone, and may contradict the others' headers.
    return "#include" in text and "\nint main(" not in text


def batches_of(files: list[Path], build: Path) -> list[list[Path]]:
    commands = json.loads((build / "compile_commands.json").read_text())
    flags = {Path(entry["file"]): entry["command"].split(" -o ")[0] for entry in commands}
    alike: defaultdict[tuple[Path, str], list[Path]] = defaultdict(list)
    for file in files:
        can_join = file in flags and can_join_others(file)
        alike[file.parent, flags[file] if can_join else file.name].append(file)
    batches = [
        group[start : start + FILES_PER_BATCH]
        for group in alike.values()
        for start in range(0, len(group), FILES_PER_BATCH)
    ]
    return sorted(batches, key=len, reverse=True)


def joined(batch: list[Path]) -> str:
    """Pasted and not included, because some checks look only at the main file."""
    lines: list[str] = []
    for file in batch:
        included = {line for line in lines if line.startswith("#include")}
        for line in file.read_text().splitlines():
            if line in included:
                included.remove(line)  # Once, so that a file's own duplicate is still found.
            else:
                lines.append(line)
    return "\n".join(lines) + "\n"


def complaints(build: Path, *arguments: str | Path) -> str:
    command = ["clang-tidy", "--quiet", "-p", build, *arguments]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    return "" if run.returncode == 0 else run.stdout or run.stderr or f"{command} failed\n"


def complaints_together(build: Path, batch: list[Path]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        text, overlay = Path(folder, "batch.cpp"), Path(folder, "overlay.json")
        text.write_text(joined(batch))
        # In the place of its first file, the text gets that one's flags and configuration.
        root = {"type": "file", "name": str(batch[0]), "external-contents": str(text)}
        overlay.write_text(json.dumps({"version": 0, "use-external-names": False, "roots": [root]}))
        return complaints(build, f"--vfsoverlay={overlay}", batch[0])


def passes(build: Path, batch: list[Path]) -> bool:
    together = complaints_together(build, batch) if len(batch) > 1 else None
    if together == "":
        return True
    alone = "".join(complaints(build, file) for file in batch)
    if together and not alone:
        cause = next((line for line in together.splitlines() if "error" in line), together)
        print(f"Slow, because the files of this batch pass only one by one: {cause}", flush=True)
    print(alone, end="", flush=True)
    return not alone


def main() -> int:
    build, *files = (Path(argument).absolute() for argument in sys.argv[1:])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(partial(passes, build), batches_of(files, build)))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
