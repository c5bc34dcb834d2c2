"""Checks that each layer of src/ includes only itself and the layers before it: layers.py"""

import re
import sys
from pathlib import Path

LAYERS = [
    "core",
    "diagnosis",
    "memory",
    "trace",
    "device",
    "progress",
    "net",
    "protocol",
    "transport",
    "messaging",
    "transfer",
    "bootstrap",
    "job",
    "collective",
    "communicator",
    "storage",
    "mpi",
    "tools",
]

# Pairs that the order would allow. The protocol does no I/O and waits for no device.
FORBIDDEN = {("protocol", "device"), ("protocol", "progress"), ("protocol", "net")}


def violations(file: Path, layer: str) -> list[str]:
    if layer not in LAYERS:
        return [f"{file}: {layer}/ is not in the list of layers"]
    found = []
    for number, line in enumerate(file.read_text().splitlines(), start=1):
        include = re.match(r'#\s*include "([^"/]+)/', line)
        other = include[1] if include else layer
        if other not in LAYERS[: LAYERS.index(layer) + 1] or (layer, other) in FORBIDDEN:
            found.append(f"{file}:{number}: {layer}/ must not include {other}/")
    return found


def main() -> int:
    source = Path(__file__).resolve().parent.parent / "src"
    files = sorted(file for file in source.glob("*/**/*") if file.suffix in {".cpp", ".hpp", ".cu"})
    found = [text for file in files for text in violations(file, file.relative_to(source).parts[0])]
    for text in found:
        print(text)
    return 1 if found or not files else 0


if __name__ == "__main__":
    sys.exit(main())
