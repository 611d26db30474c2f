"""What all steps of one check share."""

from __future__ import annotations

import os
import threading
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def cores() -> int:
    return len(os.sched_getaffinity(0))


@dataclass
class Host:
    target: str
    kit: Path
    work: Path
    traces: Path
    patience: float  # The seconds without progress after which a test counts as hung.
    jobs: int  # How many processes may run at once.
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    interrupted: threading.Event = field(default_factory=threading.Event)
    description: str = ""  # The devices and the vendor's libraries, once they are known.
    has_device: bool = True  # Until the driver says otherwise.

    def __post_init__(self) -> None:
        self.slots = threading.Semaphore(self.jobs)
        self.build = self.work / "build"
        self.logs = self.work / "logs"
        self.kernels = self.work / "kernels"
        self.environment |= {
            "PYTHONUNBUFFERED": "1",
            "DEVHAL_DUMP_PATH": str(self.work / "dumps"),
            "DEVHAL_CUDA_CACHE": str(self.kernels),
        }

    @property
    def on_standin(self) -> bool:
        return "Stand-in" in self.description or "_standin.so" in self.description

    def prepend(self, variable: str, folder: Path) -> None:
        parts = [str(folder), self.environment.get(variable)]
        self.environment[variable] = os.pathsep.join(filter(None, parts))
