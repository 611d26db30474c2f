import contextvars
import gc
import os
import signal
import tempfile

import pytest

import devhal

# Otherwise a helper's failed assertion would not show what a child process printed.
pytest.register_assert_rewrite("support")
from support import DEVICE, PATIENCE, ROOT, TARGET  # noqa: E402

# A shell's background job ignores Ctrl-C, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    """Keeps dumps and kernels, those of child processes too, out of the user's cache folder."""
    config.addinivalue_line("markers", "exclusive: gpu-check gives it the device to itself")
    config.addinivalue_line("markers", "host: it ignores the test device, so one run is enough")
    folder = tempfile.TemporaryDirectory(prefix="devhal-dumps-")
    config.add_cleanup(folder.cleanup)
    os.environ["DEVHAL_DUMP_PATH"] = folder.name
    os.environ["DEVHAL_CPU_CACHE"] = str(ROOT / "build" / "cpu-kernels")
    devhal.configure(dump={"dump_path": folder.name})


collect_ignore = [] if TARGET in ("CPU", "GPU") else ["sharing/test_tensors.py"]
collect_ignore += ["examples/test_generate.py", "kernel"] if TARGET == "Ascend" else []


def pytest_collection_modifyitems(config, items):
    if TARGET != "CPU":
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("host")])
        items[:] = [item for item in items if not item.get_closest_marker("host")]


@pytest.fixture(autouse=True)
def on_the_test_device():
    """Starts on the test device, and fails a test that leaves work stuck or an error unseen."""
    devhal.set_device(TARGET)
    yield
    for device in (DEVICE, devhal.cpu()):
        devhal.synchronize(device=device, timeout=PATIENCE)


@pytest.fixture
def allocated():
    """Gives the bytes allocated on the test device since the test began."""
    gc.collect()
    before = devhal.memory_allocated()
    return lambda: devhal.memory_allocated() - before


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """Keeps one test's `set_cur_stream` from the next."""
    test = pyfuncitem.obj
    pyfuncitem.obj = lambda **arguments: contextvars.copy_context().run(test, **arguments)
    return (yield)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter.stats.get("skipped"):
        reporter.write_line("\nCI allows no skipped test.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
