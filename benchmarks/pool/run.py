"""Prints every table of pool_bench, on CSV files of allocations or else on made-up workloads."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from devhal.cli._allocation_csv import parse_events
from devhal.cli._files import read_bytes
from devhal.cli._terminal import printable

TABLES = ("footprint", "seeds", "settling", "gpu", "resident", "pairs")


def packed(name: str, scratch: str) -> str:
    """The argument that gives pool_bench this workload, under the same name in its tables."""
    if name.startswith("made-up:"):
        return name
    events = parse_events(read_bytes(name), name)
    path = Path(tempfile.mkdtemp(dir=scratch), Path(name).name)
    path.write_bytes(events)
    return str(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of pool_bench")
    parser.add_argument("workloads", nargs="*", help="CSV files, or names such as made-up:serve")
    parser.add_argument("--table", action="append", choices=TABLES, help="print only this one")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            workloads = [packed(name, scratch) for name in arguments.workloads]
        except ValueError as error:
            sys.exit(f"pool_bench: {printable(str(error))}")
        for table in arguments.table or TABLES:
            if subprocess.call([arguments.program, table, *workloads]) != 0:
                return 1
            print(flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
