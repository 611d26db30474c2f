"""Serves many requests at once under asyncio, with one pass over the weights for each token."""

from __future__ import annotations

import asyncio
import contextlib
import operator
from collections.abc import AsyncGenerator, Iterable
from dataclasses import dataclass, field

import numpy as np
from llama_kernels import BLOCK
from llama_model import Model

import devhal
from devhal import Graph, MemPool, Stream, Tensor

PROMPT_ROWS = 256  # The most of a prompt that is read between two tokens of the other requests.


@dataclass(eq=False)
class Request:
    tokens: list[int]  # The prompt, and then the reply so far.
    end: int  # The most that there may be.
    stop_tokens: set[int]
    output: asyncio.Queue[int | Exception | None] = field(default_factory=asyncio.Queue)
    slot: int | None = None
    blocks: int = 0  # Of its slot, that are committed.
    cached: int = 0  # How many of its tokens the cache has.
    lacks: devhal.OutOfMemoryError | None = None  # Set while it waits for memory.
    ended: bool = False

    def rows(self) -> list[tuple[int, int, int]]:
        """Those of its next step."""
        places = range(self.cached, min(len(self.tokens), self.cached + PROMPT_ROWS))
        return [(self.tokens[place], self.slot or 0, place) for place in places]

    def finish(self, error: Exception | None = None) -> None:
        self.ended = True
        self.output.put_nowait(error)


class Engine:
    """Decodes greedily, for at most `slots` requests at a time. Use it in `async with`.

    Any number of tasks may call `generate`; those beyond `slots` wait their turn. A model serves
    one engine at a time.

    Each running request has a slot of the cache, which is committed `BLOCK` positions at a time and
    decommitted when the request ends. Under a memory limit, a request that cannot grow waits until
    another ends. If all wait, the youngest that holds memory gets `OutOfMemoryError`.

    After `idle_seconds` with no request, the engine's memory sleeps, as do the weights that are not
    mapped. The next request wakes them. On OpenCL, where pages cannot move, the whole cache is
    taken at the start and nothing sleeps.
    """

    def __init__(self, model: Model, slots: int = 8, idle_seconds: float = 60) -> None:
        if slots < 1:
            raise ValueError(f"an engine needs at least one slot, not {slots}")
        self.model, self.idle_seconds = model, float(idle_seconds)
        self._task: asyncio.Task[None] | None = None
        self.memory, self.stream = MemPool(name="engine"), Stream(device=model.device)
        self._requests: list[Request] = []  # The oldest first.
        self._free_slots = list(range(slots))
        self._changed = asyncio.Event()
        devhal.synchronize(device=model.device)
        with self.stream, devhal.use_mem_pool(self.memory):
            self._cache = model.empty_cache(slots)
            self._rows = devhal.empty((slots, 3), devhal.int32)
            self._steps = {count: self._capture(count) for count in range(1, slots + 1)}

    def _capture(self, count: int) -> tuple[Graph, Tensor]:
        with Graph() as graph:
            tokens = self.model.next_tokens(self._rows[:count], self._cache, count)
        return graph, tokens

    async def __aenter__(self) -> Engine:
        self._task = asyncio.create_task(self._serve())
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._task = None
        for request in self._requests:
            request.finish(RuntimeError("the engine has stopped"))

    async def generate(
        self, prompt: Iterable[int], most: int, stop_tokens: Iterable[int] | None = None
    ) -> AsyncGenerator[int, None]:
        """Yields up to `most` tokens, until one that stops it or the end of the context.

        Closing it, or cancelling its task, cancels the request.
        """
        prompt, most = [*map(operator.index, prompt)], operator.index(most)
        context, vocabulary = self.model.context, self.model.config.vocab_size
        if not 0 < len(prompt) < context:
            raise ValueError(
                f"the prompt has {len(prompt)} tokens, but a context of {context} has room for "
                f"1 to {context - 1}"
            )
        if wrong := [token for token in prompt if not 0 <= token < vocabulary]:
            raise ValueError(f"the model has no token {wrong[0]}, only 0 to {vocabulary - 1}")
        if self._task is None:
            raise RuntimeError("the engine is not running; use it inside `async with`")
        if most <= 0:
            return
        stops = self.model.stop_tokens if stop_tokens is None else set(stop_tokens)
        request = Request(prompt, min(len(prompt) + most, context), stops)
        self._requests.append(request)
        self._changed.set()
        try:
            while (item := await request.output.get()) is not None:
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            request.ended = True

    async def _serve(self) -> None:
        with self.stream, devhal.use_mem_pool(self.memory):
            while True:
                try:
                    self._assign_slots()
                    await (self._step() if self._requests else self._idle())
                except Exception as error:  # It is those requests' to report.
                    for request in self._requests:
                        request.finish(error)
                    await asyncio.sleep(0)

    def _assign_slots(self) -> None:
        for request in [each for each in self._requests if each.ended]:
            self._requests.remove(request)
            if request.blocks:
                self._cache[request.slot or 0].decommit()
            if request.slot is not None:
                self._free_slots.append(request.slot)
                for other in self._requests:
                    other.lacks = None
        for request in self._requests:
            if request.slot is None and self._free_slots:
                request.slot = self._free_slots.pop(0)

    async def _idle(self) -> None:
        self._changed.clear()
        timer = asyncio.get_running_loop().call_later(self.idle_seconds, self._sleep)
        try:
            await self._changed.wait()
        finally:
            timer.cancel()

    def _sleep(self) -> None:
        if self._requests:
            return
        with contextlib.suppress(devhal.DeviceError):  # It stays awake where pages cannot move.
            self.memory.sleep()  # No request is left, so nothing in it is needed.
            self.model.memory.sleep(keep=True)

    async def _step(self) -> None:
        """Reads a part of one prompt, and then gives each request that has none left a token."""
        self.model.memory.wake()
        self.memory.wake()
        running = [each for each in self._requests if each.slot is not None]
        ready = [each for each in running if self._grow(each)]
        decoding = [each for each in ready if len(each.rows()) == 1]
        if not ready:  # They wait for each other's memory, so the youngest that has any gives way.
            loser = ([each for each in running if each.blocks] or running)[-1]
            loser.finish(loser.lacks)
        if reader := next((each for each in ready if each not in decoding), None):
            try:
                rows = Tensor(np.array(reader.rows(), np.int32))
                await self._advance([reader], self.model.next_tokens(rows, self._cache, 1))
            except devhal.OutOfMemoryError as error:
                reader.lacks = error.with_traceback(None)  # Its frames hold activations.
        if decoding:
            graph, tokens = self._steps[len(decoding)]
            self._rows[: len(decoding)] = np.array([each.rows()[0] for each in decoding], np.int32)
            graph.replay()
            await self._advance(decoding, tokens)

    def _grow(self, request: Request) -> bool:
        """Whether the request has the cache for its next step."""
        blocks = request.rows()[-1][2] // BLOCK + 1
        if request.lacks is None and blocks > request.blocks:
            added = self._cache[request.slot or 0][request.blocks : blocks]
            try:
                added.commit()
                added[...] = 0
                request.blocks = blocks
            except devhal.OutOfMemoryError as error:
                request.lacks = error
        return request.lacks is None

    async def _advance(self, requests: list[Request], tokens: Tensor) -> None:
        await self.stream
        for request, token in zip(requests, tokens.tolist(), strict=True):
            request.cached += len(request.rows())
            if request.cached < len(request.tokens):
                continue
            if token == self.model.config.vocab_size:
                request.finish(FloatingPointError("the model's logits are not numbers"))
            elif token in request.stop_tokens:
                request.finish()
            else:
                request.tokens.append(token)
                request.output.put_nowait(token)
                if len(request.tokens) == request.end:
                    request.finish()
