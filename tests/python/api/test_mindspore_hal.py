"""MindSpore's names, arguments, results and exception types."""

import inspect
import os

import numpy as np
import pytest

import devhal as ms
from devhal import Tensor, ops
from support import ON_CPU, TARGET, run_python

DEVICE_NAMES = """device_count get_arch_list get_device_capability get_device_name
get_device_properties is_available is_initialized"""
RUNTIME_NAMES = """communication_stream
current_stream default_stream set_cur_stream synchronize Stream StreamCtx Event
max_memory_allocated max_memory_reserved memory_allocated memory_reserved memory_stats
memory_summary reset_max_memory_reserved reset_max_memory_allocated reset_peak_memory_stats
empty_cache"""


def test_the_25_names_are_the_same_objects_everywhere():
    assert sorted(ms.hal.__all__) == sorted(DEVICE_NAMES.split() + RUNTIME_NAMES.split())
    assert len(ms.hal.__all__) == 25
    for name in ms.hal.__all__:
        assert getattr(ms.hal, name) is getattr(ms, name)
    for name in RUNTIME_NAMES.split():
        assert getattr(ms.runtime, name) is getattr(ms, name)


def test_every_public_function_and_class_has_a_docstring():
    public = [getattr(module, name) for module in (ms, ops) for name in module.__all__]
    for owner in (Tensor, ms.Stream, ms.Event, ms.Context):
        public += [value for name, value in vars(owner).items() if not name.startswith("_")]
    for value in public:
        if callable(value) or isinstance(value, property):
            prose = [line for line in inspect.getdoc(value).splitlines() if " -> " not in line]
            assert "".join(prose).strip(), value


def test_the_cpu_describes_itself():
    assert ms.hal.is_available("CPU") is True
    assert ms.hal.device_count("CPU") == ms.device_context.cpu.device_count() == 1
    assert ms.hal.get_device_name(0, "CPU") == "CPU"
    assert ms.hal.get_device_capability(0, "CPU") is None
    assert ms.hal.get_arch_list("CPU") is None
    properties = ms.hal.get_device_properties(0, "CPU")
    assert 1 <= properties.multi_processor_count <= os.cpu_count()
    assert 0 < properties.total_memory <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert f"total_memory={properties.total_memory >> 20}MB" in repr(properties)
    free, total = ms.memory_info(device="cpu")
    assert 0 < free <= total


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ms.hal.device_count(3), TypeError, "device_target must be a str, not int"),
        (lambda: ms.hal.device_count("tpu"), ValueError, "'tpu' is not a device target"),
        (lambda: ms.hal.memory_stats("CPU", device="gpu"), ValueError, "not of the target"),
        (lambda: ms.hal.is_available(None), ValueError, "not a device target"),
        (lambda: ms.hal.is_initialized("TPU"), ValueError, "not a device target"),
        (lambda: ms.hal.get_device_name("0"), TypeError, "device_id must be an int"),
        (lambda: ms.hal.get_device_name(-1), ValueError, "negative"),
        (lambda: ms.hal.get_device_name(1, "CPU"), ValueError, "has 1 CPU device"),
        (lambda: ms.hal.get_device_properties(2**40), ValueError, "out of range"),
        (lambda: ms.set_device(0), TypeError, "device_target must be a str"),
        (lambda: ms.set_device("CPU", 1.0), TypeError, "device_id must be an int"),
        (lambda: ms.set_device("CPU", -2), ValueError, "negative"),
        (lambda: ms.hal.Stream("high"), TypeError, "priority must be an int"),
        (lambda: ms.hal.Stream(stream_id=10**9), ValueError, "no stream with the id"),
        (lambda: ms.hal.Stream(device="cpu:x"), ValueError, "'cpu:x' is not a device"),
        (lambda: ms.hal.Stream(device=0), TypeError, "device must be a Context"),
        (lambda: ms.hal.Stream().wait_event(ms.hal.Stream()), TypeError, "must be an Event"),
        (lambda: ms.hal.Stream().wait_stream(ms.hal.Event()), TypeError, "must be a Stream"),
        (lambda: ms.hal.Stream().record_event(1), TypeError, "must be an Event"),
        (lambda: ms.hal.Stream.from_native(0, "cpu"), ValueError, "no native streams"),
        (lambda: ms.hal.StreamCtx(1), TypeError, "Stream or None"),
        (lambda: ms.hal.set_cur_stream("s"), TypeError, "Stream or None"),
        (lambda: ms.hal.Event(1), TypeError, "enable_timing must be a bool"),
        (lambda: ms.hal.Event().record(1), TypeError, "must be a Stream"),
        (lambda: ms.hal.Event().wait(1), TypeError, "must be a Stream"),
        (lambda: ms.hal.Event().elapsed_time(1), TypeError, "must be an Event"),
        (lambda: ms.hal.synchronize(timeout=-1), ValueError, "0 or more seconds"),
        (lambda: ms.hal.Event().synchronize(float("nan")), ValueError, "0 or more seconds"),
        (lambda: ms.hal.Stream().synchronize("1"), TypeError, "number of seconds"),
        (lambda: ms.context.get_context("mode!"), ValueError, "device_target"),
        (lambda: ms.configure(hazards="ignore"), ValueError, "'ignore' is not one of 'order'"),
        (lambda: ms.configure(threads=-1), ValueError, "threads"),
        (lambda: ms.configure(threads="2"), TypeError, "threads must be an int"),
        (lambda: ms.configure(memory_limit="lots"), ValueError, "'lots' is not a size"),
    ],
)
def test_a_bad_argument_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_missing_back_end_is_unavailable_rather_than_an_error(tmp_path):
    program = """
        print(devhal.is_available("OpenCL"))
        for ask in (devhal.device_count, devhal.memory_stats):
            try:
                ask("OpenCL")
            except ValueError as error:
                print(str(error).partition(":")[0])
    """
    lines = run_python(program, OCL_ICD_VENDORS=str(tmp_path)).splitlines()
    assert lines == ["False", *["OpenCL is not available"] * 2]
    for name, module in (("GPU", ms.device_context.gpu), ("Ascend", ms.device_context.ascend)):
        assert module.is_available() is ms.hal.is_available(name)
        if module.is_available():
            assert module.device_count() == ms.hal.device_count(name)
        else:
            with pytest.raises(RuntimeError, match="not available"):
                module.device_count()
    assert (ms.num_gpus() > 0) is ms.hal.is_available("GPU")


def test_a_target_is_initialised_by_its_first_op_and_importing_starts_no_thread():
    printed = run_python(
        f"""
        import os
        print(len(os.listdir("/proc/self/task")))
        devhal.set_device("{TARGET}")
        print(devhal.is_initialized("{TARGET}"), devhal.memory_stats(), devhal.memory_allocated())
        devhal.ops.abs(devhal.Tensor(2.0))
        print(devhal.is_initialized("{TARGET}"), devhal.is_initialized("CPU"))
        """,
        OPENBLAS_NUM_THREADS="1",  # NumPy's own threads.
    )
    assert printed.splitlines() == ["1", "False {} 0", f"True {ON_CPU}"]


def test_streams_have_an_identity():
    stream = ms.hal.Stream(priority=-1, name="loader")
    default = ms.hal.default_stream()
    assert (default.id, stream.priority, stream.name) == (0, -1, "loader")
    assert ms.hal.current_stream() == default != stream
    assert stream == ms.hal.Stream(stream_id=stream.id)
    assert stream != None  # noqa: E711
    assert hash(stream) == hash((stream.id, 0))
    assert repr(stream) == f"Stream(device_name={TARGET}, device_id:0, stream id:{stream.id})"
    with pytest.raises(AttributeError):
        stream.id = 3


def test_a_tensor_from_another_stream_is_right_without_a_wait_every_time():
    for _ in range(300):
        start, end = ms.hal.Event(enable_timing=True), ms.hal.Event(enable_timing=True)
        first, second = ms.hal.Stream(), ms.hal.Stream()
        ones = Tensor(np.ones((96, 96)), ms.float32)
        with ms.hal.StreamCtx(first):
            product = ops.matmul(ones, ones)
            start.record()
        offset = ones + 2
        end.record()
        with ms.hal.StreamCtx(second):
            total = offset + product
        ms.hal.synchronize()
        assert (total.asnumpy() == 99).all()
        assert isinstance(start.elapsed_time(end), float)


def test_statistics_count_blocks_of_512_bytes(allocated):
    before = ms.hal.memory_allocated()
    ms.hal.reset_peak_memory_stats()
    a, b = Tensor([[1.0, 2.0]]), Tensor([[3.0, 4.0]])
    assert allocated() == 1024
    a + b
    assert (allocated(), ms.hal.max_memory_allocated() - before) == (1024, 1536)
    assert ms.hal.reset_max_memory_allocated() is None
    assert ms.hal.max_memory_allocated() == ms.hal.memory_allocated()
    assert ms.hal.reset_max_memory_reserved() is None
    assert ms.hal.max_memory_reserved() == ms.hal.memory_reserved() > 0


def test_memory_stats_has_mindspores_keys_in_both_spellings():
    held = ms.zeros(1000)
    stats = ms.hal.memory_stats()
    parts = ("total_allocated_memory", "total_idle_memory", "total_eager_free_memory")
    assert stats["total_reserved_memory"] == sum(stats[key] for key in parts)
    assert stats["total_allocatd_memory"] == stats["total_allocated_memory"] >= held.nbytes
    assert stats["max_reserved_memory"] == ms.hal.max_memory_reserved()
    assert stats["max_allocated_memory"] == ms.hal.max_memory_allocated()
    common = stats["commom_mem_pool_stats"]
    assert common == stats["common_mem_pool_stats"]
    assert common.keys() == stats["persistent_mem_pool_stats"].keys()
    sizes = [block["block_memory_size"] for block in common["blocks_info"].values()]
    assert (len(sizes), sum(sizes)) == (common["block_counts"], stats["total_reserved_memory"])


def test_the_summary_is_mindspores_table():
    device = ms.cpu(71)
    held = ms.empty(786432, ms.uint8, device=device)
    lines = ms.hal.memory_summary(device=device).splitlines()
    assert {len(line) for line in lines} == {47}
    assert lines[0] == lines[2] == lines[-1] == "|" + "=" * 45 + "|"
    assert lines[1].strip("| ") == "Memory summary"
    assert f"| Allocated memory     | {held.nbytes // 1024:6} KB            |" in lines


def test_settings_come_from_the_environment_and_a_bad_one_is_named():
    code = """
        try:
            print(devhal.ones(2).device)
        except ValueError as error:
            print(error)
        """
    assert run_python(code, DEVHAL_DEVICE="cpu:3", DEVHAL_THREADS="1") == "cpu(3)"
    assert "DEVHAL_THREADS is wrong: threads: 'many'" in run_python(code, DEVHAL_THREADS="many")
