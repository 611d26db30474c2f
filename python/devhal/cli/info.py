"""List the devices, and for each missing driver what was looked for and how to get it."""

from __future__ import annotations

import argparse
import os
import platform
from pathlib import Path
from typing import Any

import devhal
from devhal import _core
from devhal._devices import properties_of
from devhal.cli._device import existing_device, label, model
from devhal.cli._terminal import add_json_flag, print_json, printable, size

# The starts of the variables that decide what is found, and how it is used.
_VARIABLES = ("DEVHAL_", "MXNET_", "CUDA_", "ASCEND_", "OCL_ICD_", "LD_LIBRARY_PATH")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "device",
        metavar="DEVICE",
        nargs="?",
        help="such as gpu:1; show that one alone, or exit with 3 if it is not there",
    )
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> None:
    """Print the devices and the variables that bear on them. Fails if a setting is wrong.

    The JSON has `version`, `python`, `folder`, `variables` and `targets`. A target has `target`,
    `available`, `reason` and `devices`. A device has `device`, `name`, `memory`, `processors` and
    `capability`.
    """
    if arguments.device is None:
        targets = [_survey(_core.target_of(first)) for first in _core.first_devices()]
    else:
        device = existing_device(arguments.device)
        targets = [_available(_core.target_of(device), [device])]
    report = {
        "version": devhal.__version__,
        "python": platform.python_version(),
        "folder": str(Path(devhal.__file__).parent),
        "targets": targets,
        "variables": {k: v for k, v in sorted(os.environ.items()) if k.startswith(_VARIABLES)},
    }
    if arguments.json:
        print_json(report)
    else:
        print(printable(_as_text(report)))
    devhal.memory_info(device="cpu")  # Raises if a variable holds a wrong setting.


def _survey(target: str) -> dict[str, Any]:
    try:
        ids = range(devhal.device_count(target))
        return _available(target, [_core.from_target("info", target, id) for id in ids])
    except (ValueError, devhal.DeviceError) as error:
        reason = str(error).removeprefix(f"{target} is not available: ")
        return {"target": target, "available": False, "reason": reason, "devices": []}


def _available(target: str, devices: list[devhal.Context]) -> dict[str, Any]:
    described = [_describe(device) for device in devices]
    return {"target": target, "available": True, "reason": None, "devices": described}


def _describe(device: devhal.Context) -> dict[str, Any]:
    found = properties_of(device)
    return {
        "device": label(device),
        "name": model(device),
        "memory": found.total_memory or None,
        "processors": found.multi_processor_count or None,
        "capability": f"{found.major}.{found.minor}" if found.major else None,
    }


def _as_text(report: dict[str, Any]) -> str:
    lines = [f"devhal {report['version']} on Python {report['python']}, in {report['folder']}"]
    for target in report["targets"]:
        if target["available"]:
            lines += ["", target["target"], *(f"  {_line(each)}" for each in target["devices"])]
        else:
            # A driver's reason ends with what to do.
            cause, _, remedy = target["reason"].rpartition("; ")
            lines += ["", f"{target['target']}: not available", f"  {cause or remedy}"]
            lines += [f"  to get it: {remedy}"] if cause else []
    if report["variables"]:
        lines += ["", "Variables"]
        lines += [f"  {k}={v}".replace("\n", "\\n") for k, v in report["variables"].items()]
    return "\n".join(lines)


def _line(device: dict[str, Any]) -> str:
    facts = (
        device["name"],
        device["memory"] and size(device["memory"]),
        device["processors"] and f"{device['processors']} processors",
        device["capability"] and f"capability {device['capability']}",
    )
    return f"{device['device']}  {', '.join(filter(None, facts))}"
