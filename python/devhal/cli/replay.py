"""Replay an allocation trace through the memory pool."""

from __future__ import annotations

import argparse
import os

from devhal import _core


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE", help="a CSV file with the columns op, id, bytes")
    parser.add_argument(
        "--simulate",
        action="store_true",
        help="only count bytes; by default host memory is used, and every page is written",
    )
    parser.add_argument(
        "--pool", default="remap", metavar="KIND", help="remap, segment, naive, round or none"
    )
    parser.add_argument("--memory-limit", default="default", metavar="SIZE", help="such as 2GiB")
    parser.add_argument("--cache-limit", default="default", metavar="SIZE", help="such as 256MiB")


def run(arguments: argparse.Namespace) -> None:
    settings = [(key, getattr(arguments, key)) for key in ("pool", "memory_limit", "cache_limit")]
    events, live, reserved, seconds = _core.replay(
        os.fsencode(arguments.trace), settings, arguments.simulate
    )
    print(
        f"events         {events}\n"
        f"peak live      {live / 2**20:.1f} MiB ({live} bytes)\n"
        f"peak reserved  {reserved / 2**20:.1f} MiB ({reserved} bytes)\n"
        f"ratio          {reserved / live:.3f}\n"
        f"time           {seconds:.3f} s"
    )
