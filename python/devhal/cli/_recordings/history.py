"""Turns the calls that another tool's file lists into a `Snapshot`."""

from __future__ import annotations

from array import array

import numpy as np

from devhal.cli._fields import LARGEST, DamageError, require
from devhal.cli._recordings.layout import end_to_end, in_segments
from devhal.cli._recordings.sites import Sites
from devhal.cli._snapshot_file import Columns, Device, Numbers, Snapshot, shares
from devhal.cli._terminal import size as size_text

_MOST_DEVICES = 256
_BLOCK = ("died", "freed_by", "address", "bytes", "site", "born")
_NEVER = 1 << 62


def _columns(rows: array[int], *names: str) -> Columns:
    return dict(zip(names, np.frombuffer(rows, np.int64).reshape(-1, len(names)).T, strict=True))


def _signed(number: int) -> int:
    if not -(1 << 63) <= number < 1 << 64:
        raise DamageError(f"{number!r:.40} does not fit in 64 bits")
    return number - (1 << 64) if number >= 1 << 63 else number


def _checked(size: int) -> int:
    if not 0 <= size <= LARGEST:
        raise DamageError(f"no device has a block of {size!r:.40} bytes")
    return size


class History:
    """One device's calls, in order. A time is in nanoseconds, or None if the file has no clock.

    Where a file has no segments, an address is only a block's name.
    """

    def __init__(self) -> None:
        self.stats: dict[str, int] = {}  # What the file itself says of reserved bytes.
        self.recorded = True
        self.unreliable: str | None = None  # How the file contradicts the calls.
        self.unpaired = False  # Whether an address was allocated twice in a row, or freed twice.
        self._times = array("q")
        self._timed = True
        self._blocks = array("q")
        self._live: dict[int, int] = {}  # Where each address's block begins in `_blocks`.
        self._used: set[int] = set()
        self._changes = array("q")  # Of the segments.
        self._last_segments = array("q")
        self._failures = array("q")

    def allocate(self, time: int | None, address: int, size: int, site: int = 0) -> None:
        if size:
            if address in self._live:  # The recording missed a free.
                self.unpaired = True
                self.free(time, address)
            self._add(address, size, site, self._tick(time))

    def free(self, time: int | None, address: int, size: int = 0, site: int = 0) -> None:
        """`size` is needed only for a block that is older than the recording."""
        self.held_from_start(address, size)
        if (row := self._live.pop(address, None)) is not None:
            self._blocks[row], self._blocks[row + 1] = self._tick(time), site
        else:
            self.unpaired = True

    def held_from_start(self, address: int, size: int, site: int = 0) -> None:
        """Does nothing if an earlier call has accounted for the address."""
        if size and address not in self._used:
            self._add(address, size, site, 0)

    def refuse(self, time: int | None, size: int, site: int = 0) -> None:
        self._failures.extend((_signed(size), site, self._tick(time)))

    def change_segment(self, time: int | None, address: int, size: int, sign: int) -> None:
        self._changes.extend((_signed(address), _checked(size), self._tick(time), sign))

    def segment_at_end(self, address: int, size: int) -> None:
        self._last_segments.extend((_signed(address), _checked(size)))

    def bytes_at_start(self) -> int:
        blocks = _columns(self._blocks, *_BLOCK)
        return int(blocks["bytes"][blocks["born"] == 0].sum())

    def live_addresses(self) -> set[int]:
        return set(self._live)

    def live_bytes(self) -> Numbers:
        """The bytes that were asked for and not yet freed, at each moment."""
        blocks = self._block_columns()
        return _level(len(self._times) + 1, blocks, blocks["bytes"])

    def _block_columns(self) -> Columns:
        blocks = _columns(self._blocks, *_BLOCK)
        return {**blocks, "died": np.minimum(blocks["died"], len(self._times) + 1)}

    def _contradiction(self, reserved: Numbers, reserved_at_end: int) -> str | None:
        """`reserved` is what the segments held at each moment."""
        only_a_trace = self._live and not reserved_at_end  # The file leaves out the last state.
        if reserved[-1] != reserved_at_end and not only_a_trace:
            return "entries are missing, since the trace does not lead to the segments at the end"
        most = reserved if reserved.any() else self.stats.get("peak_reserved")
        if most is not None and (self.live_bytes() > most).any():
            return "more is live than the file says was reserved"
        return None

    def _add(self, address: int, size: int, site: int, born: int) -> None:
        self._live[address] = len(self._blocks)
        self._used.add(address)
        self._blocks.extend((_NEVER, 0, _signed(address), _checked(size), site, born))

    def _tick(self, time: int | None) -> int:
        self._timed = self._timed and time is not None
        self._times.append(_signed(time or 0))
        return len(self._times)

    def _moments_times(self) -> Numbers:
        if not (self._timed and self._times):
            return np.append(np.arange(len(self._times) + 1), len(self._times))
        # Threads read the clock before their turn to write, so times may step back.
        times = np.maximum.accumulate(np.frombuffer(self._times, np.int64)) - self._times[0]
        require((times >= 0).all(), "its times are out of range")
        return np.concatenate([[0], times, times[-1:]])

    def finish(self, name: str) -> Device:
        moments = len(self._times) + 1
        blocks = self._block_columns()
        charged = (blocks["bytes"] + 511) & -512
        live = _level(moments, blocks, charged)
        peak = int(live.argmax())

        changes = _columns(self._changes, "address", "bytes", "moment", "sign")
        last = _columns(self._last_segments, "address", "bytes")
        placed, mappings = in_segments(blocks, changes, last)
        reserved = np.zeros(moments, np.int64)
        np.add.at(reserved, mappings["moment"], mappings["bytes"] * mappings["sign"])
        reserved = reserved.cumsum()
        unreliable = self.unreliable or self._contradiction(reserved, int(last["bytes"].sum()))
        stats = {} if unreliable else dict(self.stats)
        stats |= {"allocated": int(live[-1]), "peak_allocated": int(live[peak])}
        has_segments = bool(not unreliable and reserved.any() and (reserved >= live).all())
        if has_segments:
            stats["first_reserved"], stats["reserved"] = int(reserved[0]), int(reserved[-1])
            stats["peak_reserved"] = int(reserved.max())
        else:
            placed, mappings = end_to_end(blocks, charged, moments)

        times = self._moments_times()
        return Device(
            name=name,
            stats=stats,
            recorded=self.recorded,
            dropped=0,
            times=times,
            blocks={**placed, "pool": np.zeros_like(placed["site"])},
            mappings=mappings,
            failures=_columns(self._failures, "bytes", "site", "moment"),
            peak_bytes=int(live[peak]),
            peak_time=int(times[peak]),
            peak_moment=peak,
            peak_sites=shares(blocks, peak, "site"),
            timed=self._timed,
            placed=has_segments,
            unreliable=unreliable,
        )


def _level(moments: int, blocks: Columns, sizes: Numbers) -> Numbers:
    """The live bytes at each moment."""
    steps = np.zeros(moments + 1, np.int64)
    np.add.at(steps, blocks["born"], sizes)
    np.subtract.at(steps, blocks["died"], sizes)
    live = steps[:-1].cumsum()
    require((live >= 0).all(), "its blocks are more than any device holds")
    return live


class Recording:
    """The histories of a file's devices, and their call sites."""

    def __init__(self, kind: str, allocator: str | None) -> None:
        self._kind, self._allocator = kind, allocator
        self.sites = Sites()
        self.histories: dict[str, History] = {}

    def device(self, name: str) -> History:
        if name not in self.histories:
            require(len(self.histories) < _MOST_DEVICES, f"it has over {_MOST_DEVICES} devices")
            self.histories[name] = History()
        return self.histories[name]

    def finish(self, path: str) -> Snapshot:
        devices = [history.finish(name) for name, history in sorted(self.histories.items())]
        devices = [d for d in devices if d.events or d.peak_bytes or d.placed]
        if not devices:
            raise ValueError(f"{path} holds no allocations")
        errors = (
            f"{device.name} is out of memory: asked for "
            + size_text(int(device.failures["bytes"][-1]) % (1 << 64))
            for device in devices
            # Only a later allocation shows a recovery: a program frees memory as it dies.
            if (device.failures["moment"] > device.blocks["born"].max(initial=0)).any()
        )
        error = next(errors, None)
        return Snapshot(0, 0, error, self.sites.listed, devices, self._kind, self._allocator)
