"""Draws the events of a timeline as SVG, for the README."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from html import escape
from itertools import cycle
from typing import Any

Event = dict[str, Any]
Scale = Callable[[float], float]

WIDTH, LEFT, TOP, ROW, BAR, COUNTERS = 1280, 230, 36, 40, 24, 64
WORK_COLOURS = ("#5b9cf0", "#f2a33c", "#57b894", "#b58ae6", "#e87f7f")
IDLE_COLOURS = {"automatic_wait": "#fbe3e3"} | dict.fromkeys(
    ("wait", "blocked", "pause"), "#e8ebf0"
)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(words)}</text>'


def bars(slices: list[Event], x: Scale, rows: dict[int, float]) -> Iterator[str]:
    names = dict.fromkeys(each["name"] for each in sorted(slices, key=lambda s: -s["dur"]))
    work = {each["name"] for each in slices if each["cat"] == "work"}
    colours = dict(zip((name for name in names if name in work), cycle(WORK_COLOURS)))
    for each in slices:
        left, right, y = x(each["ts"]), x(each["ts"] + each["dur"]), rows[each["tid"]]
        if right - left < 0.3:
            continue
        fill = IDLE_COLOURS.get(each["cat"]) or colours.get(each["name"], "#d5e4fa")
        size = f'width="{max(right - left - 0.6, 0.6):.1f}" height="{BAR}"'
        yield f'<rect x="{left:.1f}" y="{y}" {size} rx="2" fill="{fill}"/>'
        if right - left > 7.5 * len(each["name"]) + 4:
            yield text((left + right) / 2, y + 16, each["name"], "middle")


def arrows(events: list[Event], x: Scale, rows: dict[int, float]) -> Iterator[str]:
    starts = {event["id"]: event for event in events if event["ph"] == "s"}
    for end in (event for event in events if event["ph"] == "f"):
        start = starts[end["id"]]
        (x0, y0), (x1, y1) = ((x(e["ts"]), rows[e["tid"]] + BAR / 2) for e in (start, end))
        path = f"M{x0:.1f} {y0}C{x0 + 14:.1f} {y0} {x1 - 18:.1f} {y1} {x1:.1f} {y1}"
        yield f'<path d="{path}" class="arrow"/>'


def counters(samples: list[Event], x: Scale, top: float) -> Iterator[str]:
    most = max(sample["args"]["reserved"] for sample in samples)
    bottom = top + COUNTERS
    yield text(12, top + 24, "allocated and reserved,")
    yield text(12, top + 42, f"up to {most / 2**20:.0f} MiB")
    for key, fill in (("reserved", "#e8ebf0"), ("allocated", "#a9c8f5")):
        steps = "".join(
            f"H{x(sample['ts']):.1f}V{bottom - COUNTERS * sample['args'][key] / most:.1f}"
            for sample in samples
        )
        yield f'<path d="M{LEFT} {bottom}{steps}V{bottom}Z" fill="{fill}"/>'


def draw(events: list[Event]) -> str:
    """The time in which the streams that wait for each other work."""
    events = [event for event in events if event.get("cat") != "range_work"]
    waiting = {event["tid"] for event in events if event["ph"] in "sf"}
    busy = [event for event in events if event["ph"] == "X" and event["tid"] in waiting]
    begin, end = min(e["ts"] for e in busy), max(e["ts"] + e["dur"] for e in busy)

    def x(time: float) -> float:
        return LEFT + (WIDTH - LEFT - 12) * min(max((time - begin) / (end - begin), 0), 1)

    shown = waiting | {event["tid"] for event in events if event.get("cat") == "blocked"}
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    rows = {tid: float(TOP + ROW * row) for row, tid in enumerate(sorted(shown))}
    bottom = TOP + ROW * len(rows)
    height = bottom + COUNTERS + 12
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}">',
        "<style>text{font:13px sans-serif;fill:#1c2430}"
        ".arrow{fill:none;stroke:#3d4858;stroke-width:.8;marker-end:url(#tip)}</style>",
        '<marker id="tip" viewBox="0 0 6 6" refX="6" refY="3" markerWidth="7" markerHeight="7" '
        'orient="auto"><path d="M0 0L6 3L0 6Z" fill="#3d4858"/></marker>',
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    step = next(s * 10**e for e in range(9) for s in (1, 2, 5) if 10 * s * 10**e > end - begin)
    for time in range(0, int((end - begin) * 0.96), step):
        parts.append(f'<path d="M{x(begin + time):.1f} 10V{height}" stroke="#eef0f4"/>')
        parts.append(text(x(begin + time) + 4, 22, f"{time / 1000:g} ms"))
    parts += (text(12, y + 16, names[tid]) for tid, y in rows.items())
    parts += bars([e for e in events if e["ph"] == "X" and e["tid"] in rows], x, rows)
    parts += arrows(events, x, rows)
    parts += counters([event for event in events if event["ph"] == "C"], x, bottom)
    return "\n".join([*parts, "</svg>\n"])
