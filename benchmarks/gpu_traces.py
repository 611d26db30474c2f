"""Replays an allocation trace on the GPU; prints the peak live and peak reserved bytes."""

from __future__ import annotations

import csv
import sys

from gpu_libraries import LIBRARIES


def main(name: str, path: str) -> None:
    library = LIBRARIES[name]()
    blocks: dict[str, tuple[int, object]] = {}
    live = peak = 0
    with open(path, newline="") as file:
        for event in csv.DictReader(file):
            if event["op"] == "alloc":
                size = int(event["bytes"])
                blocks[event["id"]] = size, library.allocator(size)()
                live += size
                peak = max(peak, live)
            else:
                live -= blocks.pop(event["id"])[0]
    print(peak, library.peak_reserved())


if __name__ == "__main__":
    main(*sys.argv[1:])
