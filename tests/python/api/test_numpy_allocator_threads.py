"""Which threads and tasks the pool under NumPy reaches."""

import asyncio
import contextvars
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import devhal
from support import PATIENCE

pytestmark = pytest.mark.host

MiB = 1 << 20
PROGRAM = """
import _thread, asyncio, concurrent.futures, contextvars, ctypes, threading
import devhal, numpy as np
kept, done = [], threading.Event()
def make(*_):
    kept.append(np.empty(1 << 20, np.uint8))
    done.set()
callback = ctypes.CFUNCTYPE(None)(make)
{start}
done.wait()
devhal.synchronize()
print(devhal.memory_allocated())
"""
STARTS = {
    "thread": "threading.Thread(target=make).start()",
    "profiled thread": "threading.setprofile(lambda *_: 0); threading.Timer(0, make).start()",
    "raw thread": "_thread.start_new_thread(make, ())",
    "executor": "concurrent.futures.ThreadPoolExecutor().submit(make)",
    "to_thread": "asyncio.run(asyncio.to_thread(make))",
    "new context": "contextvars.Context().run(make)",
    "launched function": "devhal.Stream().launch(make)",
    "launched callback": "devhal.Stream().launch(callback)",
    "thread of C": "ctypes.CDLL(None).pthread_create(ctypes.c_buffer(8), 0, callback, 0)",
}


def run(folder, program, before=""):
    (folder / "program.py").write_text(program)
    main = f"import sys, numpy as np, devhal.cli\n{before}\nsys.exit(devhal.cli.main())"
    command = [sys.executable, "-c", main, "run", folder / "program.py"]
    return subprocess.check_output(command, text=True, timeout=PATIENCE)


@pytest.mark.parametrize("start", STARTS)
def test_run_counts_the_arrays_of_every_thread(tmp_path, start):
    assert run(tmp_path, PROGRAM.format(start=STARTS[start])) == f"{MiB}\n"


def test_an_array_from_before_the_run_can_be_resized_and_freed(tmp_path):
    program = """
import sys, devhal, numpy as np
grown, dropped = sys.early
del sys.early, dropped
grown.resize(1 << 17, refcheck=False)
print(grown[:50_000].tolist() == list(range(50_000)), devhal.memory_allocated())
"""
    before = "sys.early = np.arange(50_000), np.ones(50_000)"
    assert run(tmp_path, program, before) == f"True {MiB}\n"


def in_the_pool():
    before = devhal.memory_allocated(device="cpu")
    array = np.empty(MiB, np.uint8)
    return devhal.memory_allocated(device="cpu") - before == array.nbytes


def entered():
    def block():
        with devhal.numpy_allocator():
            yield

    next(generator := block())
    return generator


def close_on_a_thread(generator):
    with ThreadPoolExecutor(1) as executor:
        executor.submit(generator.close).result()


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize(
    "close",
    [lambda g: g.close(), close_on_a_thread, lambda g: contextvars.copy_context().run(g.close)],
    ids=["here", "on a thread", "in a task"],
)
def test_blocks_end_wherever_and_in_whatever_order_they_are_left(close, order):
    blocks = entered(), entered()
    array = np.arange(MiB)
    close(blocks[order[0]])
    assert in_the_pool()
    close(blocks[order[1]])
    assert not in_the_pool()
    array.resize(2 * MiB, refcheck=False)
    assert (array[:MiB] == np.arange(MiB)).all()


def test_a_task_that_starts_in_a_block_keeps_the_pool():
    async def later():
        return in_the_pool()

    async def main():
        with devhal.numpy_allocator():
            task = asyncio.create_task(later())
        return in_the_pool(), await task

    assert asyncio.run(main()) == (False, True)
