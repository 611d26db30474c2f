"""`await` on a stream or an event."""

import asyncio
import contextlib
from collections.abc import Generator

from devhal._core import Completion


def wait(completion: Completion) -> Generator[object, None, None]:
    if completion.ready():
        yield None  # Other tasks get a turn, so that a loop of quick steps cannot starve them.
    else:
        loop = asyncio.get_running_loop()
        done = loop.create_future()

        def settle() -> None:
            if not done.cancelled():
                done.set_result(None)

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # The loop has been closed.
                loop.call_soon_threadsafe(settle)

        completion.notify(wake)
        try:
            yield from done.__await__()
        finally:
            completion.cancel()
    completion.finish()
