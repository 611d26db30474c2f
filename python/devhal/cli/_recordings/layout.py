"""Gives a history's blocks the `base` and `offset` of a `Device`, and makes its `mappings`."""

from __future__ import annotations

import numpy as np

from devhal.cli._snapshot_file import Columns, Numbers, select


def _ends(stretches: Columns) -> Numbers:
    return stretches["address"] + stretches["bytes"]


def _depths(edges: Numbers, stretches: Columns, signs: Numbers | int = 1) -> Numbers:
    """How many stretches cover the addresses from each edge to the next."""
    steps = np.zeros(len(edges), np.int64)
    np.add.at(steps, np.searchsorted(edges, stretches["address"]), signs)
    np.subtract.at(steps, np.searchsorted(edges, _ends(stretches)), signs)
    return steps.cumsum()


def _runs(edges: Numbers, covered: Numbers) -> Columns:
    """The stretches in which `covered` is above 0, each as long as it can be."""
    bounds = edges[np.flatnonzero(np.diff(covered > 0, prepend=False))]
    return {"address": bounds[::2], "bytes": bounds[1::2] - bounds[::2]}


def in_segments(blocks: Columns, changes: Columns, last: Columns) -> tuple[Columns, Columns]:
    """The segments at the start are the `last` ones with the `changes` undone."""
    if len(changes["address"]) + len(last["address"]) == 0:
        return blocks, changes
    parts = (blocks, changes, last)
    edges = np.unique(np.concatenate([e for part in parts for e in (part["address"], _ends(part))]))
    first = _runs(edges, _depths(edges, last) - _depths(edges, changes, changes["sign"]))
    first |= {"moment": np.zeros_like(first["bytes"]), "sign": np.ones_like(first["bytes"])}
    mappings = {name: np.concatenate([first[name], changes[name]]) for name in first}
    bases = _runs(edges, np.sum([_depths(edges, part) for part in parts], axis=0))["address"]

    def placed(stretches: Columns) -> Columns:
        base = bases[np.searchsorted(bases, stretches["address"], "right") - 1]
        return {**stretches, "base": base, "offset": stretches["address"] - base}

    return placed(select(blocks, np.argsort(blocks["address"], kind="stable"))), placed(mappings)


def end_to_end(blocks: Columns, sizes: Numbers, moments: int) -> tuple[Columns, Columns]:
    """For a file with no segments: each block is alone in a range, and the oldest comes first."""
    order = np.argsort(blocks["born"], kind="stable")
    blocks, ranks = select(blocks, order), np.arange(len(order))
    mappings = {
        "base": np.tile(ranks, 2),
        "offset": np.zeros(2 * len(ranks), np.int64),
        "bytes": np.tile(sizes[order], 2),
        "moment": np.concatenate([blocks["born"], blocks["died"]]),
        "sign": np.repeat([1, -1], len(ranks)),
    }
    kept = np.argsort(mappings["moment"], kind="stable")[: np.sum(mappings["moment"] < moments)]
    return {**blocks, "base": ranks, "offset": np.zeros_like(ranks)}, select(mappings, kept)
