"""Order and poison are exact to the byte, however much is in flight."""

import numpy as np
import pytest

import devhal
from support import PATIENCE, Gate, fail, run_python

pytestmark = pytest.mark.host

BUSY = """
import os, threading
table, opened = devhal.ones((12_000, 4)), threading.Event()
devhal.synchronize()
streams = [devhal.Stream() for _ in range(4)]
for stream in streams:
    stream.launch(opened.wait)
for i in range(6000):
    with streams[i % 4]:
        table[2 * i] += 1
"""


def test_untouched_rows_wait_for_nothing_and_touched_ones_do():
    program = f"""
with devhal.Stream() as odd:
    for row in range(1, 12_000, 26):
        table[row] += 2
odd.synchronize(timeout={PATIENCE / 4})
with devhal.Stream() as even:
    table[100] *= 5
print(even.query())
opened.set()
print(table[100].asnumpy()[0], table[1].asnumpy()[0])
"""
    assert run_python(BUSY + program) == "False\n10.0 3.0"


def test_a_fork_poisons_exactly_the_rows_that_were_being_written():
    program = """
import warnings
warnings.simplefilter("ignore")
def is_poisoned(row):
    try:
        return table[row].asnumpy() is None
    except devhal.DeviceError:
        return True
if os.fork() == 0:
    print([row for row in range(12_000) if is_poisoned(row)] == list(range(0, 12_000, 2)))
    os._exit(0)
os.wait()
opened.set()
"""
    assert run_python(BUSY + program) == "True"


def is_poisoned(tensor):
    try:
        tensor.asnumpy()
    except devhal.DeviceError:
        return True
    return False


def test_a_dropped_import_leaves_poison_only_where_another_still_covers_it():
    array = np.zeros(100)
    whole = devhal.from_dlpack(array)
    kept = [devhal.from_dlpack(array[i : i + 5]) for i in range(0, 100, 10)]
    devhal.current_stream().launch(fail, writes=[whole])
    with pytest.raises(devhal.DeviceError):
        devhal.synchronize()
    del whole
    poisoned = [is_poisoned(devhal.from_dlpack(array[i : i + 1])) for i in range(100)]
    assert poisoned == [i % 10 < 5 for i in range(100)]
    assert all(map(is_poisoned, kept))


def test_each_waiting_stream_takes_on_just_the_failures_before_its_wait():
    source, early, late = devhal.Stream(), devhal.Stream(), devhal.Stream()
    with Gate(source):
        for number in range(3):
            source.launch(lambda number=number: {}[f"key{number}"])
            late.wait_stream(source)
            if number == 0:
                early.wait_stream(source)
    with pytest.raises(devhal.DeviceError, match="key0") as raised:
        early.synchronize()
    assert "key1" not in str(raised.value)
    with pytest.raises(devhal.DeviceError, match=r"(?s)key1.*key2"):
        late.synchronize()


def test_the_checker_still_finds_races_after_thousands_of_dropped_streams():
    program = """
        import resource
        devhal.configure(hazards="check")
        rows = devhal.empty((20_000, 1))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for row in range(20_000):
            with devhal.Stream():
                rows[row] = 1
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100 << 10)
        try:
            rows[-1] = 2
        except devhal.RaceError:
            print("race")
    """
    assert run_python(program) == "True\nrace"


def test_poison_on_freed_blocks_is_forgotten_however_seldom_the_program_waits():
    program = """
        import mmap
        devhal.configure(dump={"dump_scene": "lite_exception:disable"})
        def resident_after(rounds):
            for _ in range(rounds):
                for _ in range(200):
                    devhal.current_stream().launch(lambda view: 1 / 0, writes=[devhal.empty(1)])
                try:
                    devhal.synchronize()
                except devhal.DeviceError:
                    pass
            return int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE
        before = resident_after(10)
        print(resident_after(100) - before < 3 << 20)
    """
    assert run_python(program) == "True"


def test_the_checker_sees_a_row_that_is_written_between_two_reads_of_the_whole():
    program = """
        devhal.configure(hazards="check")
        table, writer = devhal.empty((100, 4)), devhal.Stream()
        for row in range(100):
            table[row] = row
        table + 1
        def races(step):
            try:
                step()
            except devhal.RaceError:
                return True
            return False
        with writer:
            print(races(lambda: table[7].copy_(0)))
            writer.wait_stream(devhal.default_stream())
            table[7] = 0
        print(races(lambda: table + 1), races(lambda: table[8:] + 1), races(lambda: table + 1))
    """
    assert run_python(program) == "True\nTrue False True"
