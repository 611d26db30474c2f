"""Prints the throughput and peak memory of examples/serve, and of that program on its peers."""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from library_settings import THREAD_VARIABLES, default_environment

PEERS = {"numpy": "NumPy", "torch": "PyTorch", "onednn": "PyTorch, frozen for oneDNN"}
ARRANGEMENTS = {
    "team": "one batch at a time on all cores",
    "threads": "a thread for each core",
    "processes": "a process for each core",
}
TARGET = 1.2
PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Program:
    python: str
    library: str
    arrangement: str
    rates: list[float] = field(default_factory=list)
    sample: list[float] = field(default_factory=list)
    peak: int = 0

    def start(self, batches: int) -> subprocess.Popen[str]:
        environment = default_environment()
        if self.arrangement in ("threads", "processes"):
            environment |= dict.fromkeys(THREAD_VARIABLES, "1")
        worker = Path(__file__).with_name("serving_worker.py")
        command = [self.python, worker, self.library, self.arrangement, str(batches)]
        pipe = subprocess.PIPE
        return subprocess.Popen(
            list(map(str, command)), env=environment, stdin=pipe, stdout=pipe, text=True
        )

    def serve(self, process: subprocess.Popen[str]) -> float:
        """Tokens a second."""
        assert process.stdin is not None
        assert process.stdout is not None
        print(file=process.stdin, flush=True)
        answer = json.loads(process.stdout.readline() or "{}")
        if not answer:
            sys.exit(f"{process.args!r} failed")
        self.sample = answer["sample"]
        return float(answer["rate"])


def descendants(pid: int) -> set[int]:
    found: set[int] = set()
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                found.update(map(int, (task / "children").read_text().split()))
    return found.union(*map(descendants, found))


def memory_of(pids: set[int]) -> int:
    """Proportional set sizes, and all of each anonymous shared file, mapped or not."""
    total, files = 0, {}
    for pid in pids:
        with suppress(OSError, KeyError):  # It has ended.
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()[1:]
            sizes = {name: int(size) * 1024 for name, size, _ in map(str.split, lines)}
            total += sizes["Pss:"] - sizes["Pss_Shmem:"]
            for link in Path(f"/proc/{pid}/fd").iterdir():
                if os.readlink(link).startswith("/memfd:"):
                    files[link.stat().st_ino] = link.stat().st_blocks * 512
    return total + sum(files.values())


def measure_memory(program: Program, batches: int) -> None:
    """From the start to the end of the traffic. It runs alone, so that it shares no library."""
    earlier = descendants(os.getpid())
    with program.start(batches) as process, ThreadPoolExecutor(1) as thread:
        served = thread.submit(program.serve, process)
        while not served.done():
            program.peak = max(program.peak, memory_of(descendants(os.getpid()) - earlier))
            time.sleep(0.01)
        served.result()


def measure_speed(programs: list[Program], batches: int, rounds: int) -> None:
    """In turns, after one round for warming up."""
    with ExitStack() as stack:
        processes = [stack.enter_context(p.start(batches)) for p in programs]
        for turn in range(rounds + 1):
            for program, process in zip(programs, processes, strict=True):
                rate = program.serve(process)
                if turn > 0:
                    program.rates.append(rate)


def report(ours: Program, peers: list[Program]) -> None:
    print(
        "| Program | Tokens a second | Peak, MiB | Our speed | Our memory |\n|---|--:|--:|--:|--:|"
    )
    for program in (ours, *peers):
        if max(abs(a - b) for a, b in zip(ours.sample, program.sample, strict=True)) > 2e-5:
            sys.exit(f"{program.library} and devhal gave different embeddings")
        cells = ["devhal", "", "", "", ""]
        if program is not ours:
            cells[0] = f"{PEERS[program.library]}: {ARRANGEMENTS[program.arrangement]}"
        if program.rates:
            rate = statistics.median(program.rates)
            spread = (max(program.rates) - min(program.rates)) / 2 / rate
            cells[1] = f"{rate:,.0f} ±{spread:.0%}"
            cells[3] = f"{statistics.median(ours.rates) / rate:.2f}x"
        if program.peak:
            cells[2], cells[4] = f"{program.peak / 2**20:.0f}", f"{ours.peak / program.peak:.2f}x"
        print("|", " | ".join(cells), "|")
    if peers and ours.rates and ours.peak:
        best = max(peers, key=lambda peer: statistics.median(peer.rates))
        fast = statistics.median(ours.rates) >= TARGET * statistics.median(best.rates)
        outcome = "met" if fast and ours.peak <= best.peak else "MISSED"
        print(f"\n{TARGET}x the fastest peer's speed at no more than its memory: {outcome}")


def main() -> None:
    names = [f"{library}-{arrangement}" for library in PEERS for arrangement in ARRANGEMENTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable, help="a Python with PyTorch")
    parser.add_argument("--only", nargs="*", choices=names, default=names)
    parser.add_argument("--measure", choices=["speed", "memory"], help="both by default")
    parser.add_argument("--batches", type=int, default=24)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if min(arguments.batches, arguments.rounds) < 1:
        parser.error("--batches and --rounds must be 1 or more")
    probe = [arguments.peers, "-c", "import torch"]
    has_torch = subprocess.run(probe, capture_output=True).returncode == 0
    if not has_torch:
        print(f"PyTorch is not in {arguments.peers}, so it is left out.", file=sys.stderr)
    ours = Program(sys.executable, "devhal", "streams")
    peers = [
        Program(sys.executable if library == "numpy" else arguments.peers, library, arrangement)
        for library, arrangement in (name.split("-") for name in arguments.only)
        if has_torch or library == "numpy"
    ]

    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # So that keepers are counted.
    if arguments.measure != "speed":
        with ours.start(1) as process:  # It fills the cache, so that no compiler's memory counts.
            process.communicate()
        for program in (ours, *peers):
            measure_memory(program, arguments.batches)
    if arguments.measure != "memory":
        measure_speed([ours, *peers], arguments.batches, arguments.rounds)
    report(ours, peers)


if __name__ == "__main__":
    main()
