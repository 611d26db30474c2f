"""How many threads compute, and on which cores."""

import json
import os
import textwrap

import pytest

from support import run_python

pytestmark = pytest.mark.host

CORES = sorted(os.sched_getaffinity(0))
FIRST, LAST = CORES[0], CORES[-1]
PRELUDE = """
import json, os, pathlib, threading

def multiply():
    x = devhal.ones((1024, 1024))
    (x @ x).asnumpy()

def masks(*, workers):
    # The affinity of each compute worker, or of each other thread but the main one.
    found = []
    for task in pathlib.Path("/proc/self/task").iterdir():
        is_worker = (task / "comm").read_text().strip() == "devhal-compute"
        if is_worker == workers and int(task.name) != os.getpid():
            found.append(sorted(os.sched_getaffinity(int(task.name))))
    return found

def start_a_worker():
    while not masks(workers=True):
        multiply()

def report():
    # The distinct masks of the main thread, the streams' threads and the workers.
    kinds = [[sorted(os.sched_getaffinity(0))], masks(workers=False), masks(workers=True)]
    print(json.dumps([sorted(set(map(tuple, kind))) for kind in kinds]))
"""


def run(code, **variables):
    quiet = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "", "DEVHAL_THREADS": ""}
    printed = run_python(PRELUDE + textwrap.dedent(code), **quiet | variables)
    return [json.loads(line) for line in printed.splitlines()]


@pytest.mark.parametrize(
    ("variables", "call", "threads"),
    [
        ({"OMP_NUM_THREADS": "1"}, "", 1),
        ({"OMP_NUM_THREADS": "3,1"}, "", 3),
        ({"OMP_NUM_THREADS": "1", "DEVHAL_THREADS": "3"}, "", 3),
        ({"OMP_NUM_THREADS": "1"}, "devhal.configure(threads=3)", 3),
        ({"OMP_NUM_THREADS": "1", "DEVHAL_THREADS": "3"}, "devhal.configure(threads=None)", 1),
        ({"OMP_NUM_THREADS": "many"}, f"os.sched_setaffinity(0, [{FIRST}])", 1),
        ({}, "devhal.device_context.cpu.op_tuning.threads_num(3)", 3),
        ({}, f"devhal.configure(cpu_affinity=[{LAST}])", 1),
    ],
)
def test_the_number_of_threads_is_the_programs_else_ours_else_openmps(variables, call, threads):
    program = f"""
        {call}
        for attempt in range(100):
            multiply()
            if len(masks(workers=True)) >= {threads - 1}:
                break
        print(len(masks(workers=True)))
    """
    [workers] = run(program, **variables)
    assert workers == 0 if threads == 1 else threads - 1 <= workers <= threads


@pytest.mark.parametrize(
    "work",
    [
        "devhal.default_stream().launch(pin); start_a_worker()",
        "t = threading.Thread(target=lambda: (pin(), start_a_worker())); t.start(); t.join()",
    ],
    ids=["a stream's thread", "a user's thread"],
)
def test_workers_get_the_affinity_of_the_process_not_of_the_thread_that_needed_them(work):
    program = f"""
        pin = lambda: os.sched_setaffinity(0, [{LAST}])
        {work}
        report()
    """
    [(_, _, workers)] = run(program, DEVHAL_THREADS="2")
    assert workers == [CORES]


@pytest.mark.parametrize("first", ["", "start_a_worker()"], ids=["new threads", "running threads"])
def test_set_cpu_affinity_binds_each_kind_of_thread_and_can_be_undone(first):
    program = f"""
        {first}
        bind = devhal.runtime.set_cpu_affinity
        bind(True, ["{FIRST}-{FIRST}", "{LAST}"], {{"main": [0], "runtime": [1]}})
        start_a_worker()
        report()
        bind(True, ["{FIRST}"])
        report()
        bind(True)
        report()
        bind(True, ["{LAST}"])
        bind(False)
        report()
    """
    assert run(program, DEVHAL_THREADS="2") == [
        [[[FIRST]], [[LAST]], [[LAST]]],
        [[[FIRST]]] * 3,
        [[CORES]] * 3,
        [[CORES]] * 3,
    ]


def test_the_variable_binds_devhals_threads_alone_and_a_child_binds_only_its_own():
    program = f"""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        start_a_worker()
        if (child := os.fork()) == 0:
            devhal.configure(cpu_affinity=[{FIRST}])
            start_a_worker()
            report()
            os._exit(0)
        os.waitpid(child, 0)
        report()
    """
    assert run(program, DEVHAL_THREADS="2", DEVHAL_CPU_AFFINITY=str(LAST)) == [
        [[CORES], [[FIRST]], [[FIRST]]],
        [[CORES], [[LAST]], [[LAST]]],
    ]


def test_a_binding_that_is_refused_changes_nothing():
    refused = {
        "1": "TypeError",
        "True, '0-1'": "TypeError",
        "True, [0]": "TypeError",
        "True, ['3-1']": "ValueError",
        "True, ['0-99999999']": "ValueError",
        f"True, ['{FIRST}', '16000'], {{'runtime': [0]}}": "RuntimeError",
        f"True, ['{FIRST}'], {{'main': [1]}}": "ValueError",
        f"True, ['{FIRST}'], {{'minddata': [0]}}": "ValueError",
        "True, bind_file='bind.json'": "ValueError",
    }
    program = f"""
        start_a_worker()
        for arguments in {list(refused)!r}:
            try:
                eval(f"devhal.runtime.set_cpu_affinity({{arguments}})")
            except Exception as error:
                print(json.dumps(type(error).__name__))
        report()
    """
    assert run(program, DEVHAL_THREADS="2") == [*refused.values(), [[CORES]] * 3]
