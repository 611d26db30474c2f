"""The server loop: loaders fill shared memory, one stream copies from it, and two compute.

No line here orders two streams or keeps memory alive: devhal does both from the tensors that each
piece of work uses. The events are for timing, and for knowing which stream has less to do.
"""

from __future__ import annotations

import functools
import itertools
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass

import devhal
from devhal import Event, Stream, Tensor
from encoder import Encoder
from model import Array, Config
from traffic import Job, check_batch, map_ahead

IN_FLIGHT = 6  # Batches. With several each, neither stream runs dry while the oldest is awaited.


def load(config: Config, job: Job) -> tuple[Tensor, Tensor, float]:
    """Runs in a loader. Only handles to the tensors go through its pipe."""
    start = time.perf_counter()
    batch = check_batch(config, job())
    ids, starts = (Tensor(array, device=devhal.cpu_shared()) for array in batch)
    return ids, starts, (time.perf_counter() - start) * 1000


class Stopwatch:
    """Events on one stream. Each ends a stage, which began at the one before."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.marks: list[tuple[str, Event]] = []
        self.mark("")

    def mark(self, stage: str) -> None:
        self.end = self.stream.record_event(Event(enable_timing=True, blocking=True))
        self.marks.append((stage, self.end))

    def stages(self) -> Iterator[tuple[str, float]]:
        for (_, start), (stage, end) in itertools.pairwise(self.marks):
            yield stage, start.elapsed_time(end)


@dataclass
class Flight:
    """A batch that has been queued."""

    tokens: int
    copying: Stopwatch
    computing: Stopwatch
    embeddings: Tensor


class Server:
    """Passes batches from the loaders through the encoder, and times each stage."""

    def __init__(self, encoder: Encoder, loaders: Executor) -> None:
        encoder.warm_up()
        self.encoder, self.loaders = encoder, loaders
        self.copier = Stream(priority=-1, name="copy")
        self.computers = [Stream(name=f"compute {number}") for number in range(2)]
        self.tokens = 0
        self.milliseconds: dict[tuple[str, str], float] = defaultdict(float)  # By place and stage.

    def serve(self, jobs: Iterable[Job]) -> Iterator[Array]:
        """The embeddings of each job's batch, in order."""
        flights: deque[Flight] = deque()
        load_job = functools.partial(load, self.encoder.config)
        for ids, starts, milliseconds in map_ahead(self.loaders, load_job, jobs, IN_FLIGHT):
            self.milliseconds["loaders", "load"] += milliseconds
            flights.append(self.submit(ids, starts, self.least_busy(flights)))
            while flights and (len(flights) == IN_FLIGHT or flights[0].computing.end.query()):
                yield self.collect(flights.popleft())
        while flights:
            yield self.collect(flights.popleft())

    def least_busy(self, flights: Iterable[Flight]) -> Stream:
        backlog: Counter[Stream] = Counter()
        for flight in flights:
            if not flight.computing.end.query():
                backlog[flight.computing.stream] += flight.tokens
        return min(self.computers, key=backlog.__getitem__)

    def submit(self, ids: Tensor, starts: Tensor, stream: Stream) -> Flight:
        with self.copier:
            copying = Stopwatch(self.copier)
            ids, starts = ids.to(stream.device), starts.to(stream.device)
            copying.mark("copy")
        with stream:
            stream.wait_event(copying.end)  # Only so that the wait is not timed as work.
            computing = Stopwatch(stream)
            embeddings = self.encoder(ids, starts, computing.mark)
        return Flight(len(ids), copying, computing, embeddings)

    def collect(self, flight: Flight) -> Array:
        flight.computing.end.synchronize()
        self.tokens += flight.tokens
        for watch in (flight.copying, flight.computing):
            for stage, milliseconds in watch.stages():
                self.milliseconds[watch.stream.name, stage] += milliseconds
        return flight.embeddings.asnumpy()
