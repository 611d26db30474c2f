"""Times the recording, and each step from a million events to a page that answers keys."""

from __future__ import annotations

import random
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import devhal
from browser import chromium, visit

# The time from a key to the end of the page's drawing, with the canvases' pixels forced out.
PRESS = """
const [id, keys, done] = arguments;
(async () => {
  const times = [];
  for (const key of keys) {
    await new Promise(requestAnimationFrame);
    const start = performance.now();
    document.getElementById(id).dispatchEvent(new KeyboardEvent("keydown", { key }));
    cancelAnimationFrame(frame);
    draw();
    for (const canvas of document.querySelectorAll("canvas")) {
      canvas.getContext("2d").getImageData(0, 0, 1, 1);
    }
    times.push(performance.now() - start);
  }
  done(times);
})();
"""


def pair_cost() -> None:
    costs: dict[bool, list[float]] = {False: [], True: []}
    for _ in range(5):
        for on, seconds in costs.items():
            devhal.configure(memory_history=on)
            seconds.append(timeit.timeit(lambda: devhal.empty(1024), number=100_000) * 1e4)
    devhal.configure(memory_history=False)
    off_cost, on_cost = map(statistics.median, costs.values())
    print(f"empty(1024) and its free: {off_cost:.0f} ns, and {on_cost:.0f} ns when recorded")


def record(path: Path, most_live: int) -> None:
    """Blocks of many sizes from 200 lines, freed at random."""
    chooser = random.Random(0)
    source = "[" + ",\n".join(["lambda size: devhal.empty(size)"] * 200) + "]"
    sites = eval(compile(source, "model.py", "eval"))
    devhal.configure(memory_history=True)
    live: list[devhal.Tensor] = []
    for _ in range(500_000 + most_live // 2):
        live.append(chooser.choice(sites)(int(2 ** chooser.uniform(4, 12))))
        if len(live) > most_live:
            live[chooser.randrange(most_live)] = live[-1]
            live.pop()
    timed("memory_snapshot", lambda: devhal.memory_snapshot(path))
    devhal.configure(memory_history=False)
    live.clear()
    devhal.empty_cache()


def timed(name: str, step: Callable[[], object]) -> None:
    start = time.perf_counter()
    step()
    print(f"  {name:<32} {time.perf_counter() - start:5.2f} s")


def command(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "devhal", *arguments], check=True, capture_output=True)


def scenario(snapshot: Path, most_live: int) -> None:
    print(f"a million events, {most_live} live blocks")
    record(snapshot, most_live)
    page = snapshot.with_suffix(".html")
    timed("devhal view", lambda: command("view", snapshot))
    timed("devhal replay --simulate", lambda: command("replay", "--simulate", snapshot))
    print(f"  snapshot {snapshot.stat().st_size >> 20} MiB, page {page.stat().st_size >> 20} MiB")
    with chromium() as browser:
        timed("opening the page", lambda: visit(browser, page))
        for name, canvas, keys in (
            ("moving the cursor", "chart", ["PageDown", "PageUp"] * 10),
            ("zooming the chart", "chart", ["+", "-"] * 10),
            ("choosing a block", "map", ["ArrowRight"] * 20),
        ):
            times = browser.execute_async_script(PRESS, canvas, keys)
            print(f"  {name:<32} {statistics.median(times):5.0f} ms, at most {max(times):.0f}")


def main() -> None:
    pair_cost()
    with tempfile.TemporaryDirectory() as folder:
        for most_live in (2_000, 200_000):
            scenario(Path(folder) / "snapshot.json", most_live)


if __name__ == "__main__":
    main()
