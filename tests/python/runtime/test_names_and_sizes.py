"""Devices, sizes and booleans as people write them, and Context as a Python object."""

import copy
import itertools
import json
import pickle
import typing
import weakref
from decimal import Decimal
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest

import devhal
from devhal import Context, cpu, gpu
from support import DEVICE, TARGET, run_python

MiB = 1 << 20
_ids = itertools.count(300)


@pytest.fixture
def fresh():
    """A logical CPU that no test has opened."""
    return cpu(next(_ids))


def after(function, read):
    return lambda name: (function(name), read())[1]


def reset_by(function):
    def use(name):
        devhal.empty(MiB, device=name)
        assert devhal.max_memory_allocated(device=name) > MiB
        function(name)
        return devhal.max_memory_allocated(device=name)

    return use


GIVES_THE_DEVICE = {
    "Context": Context,
    "set_device": after(devhal.set_device, devhal.current_context),
    "set_context": after(lambda n: devhal.set_context(device_target=n), devhal.current_context),
    "current_stream": lambda name: devhal.current_stream(name).device,
    "default_stream": lambda name: devhal.default_stream(name).device,
    "communication_stream": lambda name: devhal.communication_stream(name).device,
    "tensor": lambda name: devhal.tensor(1, device=name).device,
}
# With one block of 512 bytes on the device.
GIVES = {
    "memory_allocated": (devhal.memory_allocated, 512),
    "max_memory_allocated": (devhal.max_memory_allocated, 512),
    "memory_reserved": (lambda name: devhal.memory_reserved(name) > 0, True),
    "max_memory_reserved": (lambda name: devhal.max_memory_reserved(name) > 0, True),
    "memory_stats": (lambda name: devhal.memory_stats(name)["total_allocated_memory"], 512),
    "memory_summary": (lambda name: " 512 B " in devhal.memory_summary(name), True),
    "memory_info": (lambda name: len(devhal.memory_info(name)), 2),
    "reset_peak_memory_stats": (reset_by(devhal.reset_peak_memory_stats), 512),
    "reset_max_memory_allocated": (reset_by(devhal.reset_max_memory_allocated), 512),
    "reset_max_memory_reserved": (devhal.reset_max_memory_reserved, None),
    "empty_cache": (devhal.empty_cache, None),
    "synchronize": (devhal.synchronize, None),
    "is_available": (devhal.is_available, True),
    "is_initialized": (devhal.is_initialized, True),
    "device_count": (devhal.device_count, 1),
    "get_arch_list": (devhal.get_arch_list, None),
    "get_device_name": (devhal.get_device_name, "CPU"),
    "get_device_capability": (devhal.get_device_capability, None),
    "get_device_properties": (lambda name: devhal.get_device_properties(name).name, "CPU"),
}


def names_of(device):
    number = device.device_id
    return [device, f"cpu:{number}", f" CPU:{number} ", f"cpu({number})"]


@pytest.mark.parametrize("call", [*GIVES_THE_DEVICE, *GIVES])
def test_every_name_of_a_device_is_taken_wherever_one_is_named(call, fresh):
    held = devhal.empty(1, device=fresh)
    function, expected = GIVES.get(call) or (GIVES_THE_DEVICE[call], held.device)
    for name in names_of(fresh):
        devhal.set_device(TARGET)
        assert function(name) == expected


def test_questions_about_a_named_device_are_about_that_one(fresh):
    devhal.empty(1, device="cpu")
    assert devhal.is_initialized("cpu")
    assert not devhal.is_initialized(fresh)
    assert devhal.is_available("cuda") is devhal.is_available("GPU")
    assert devhal.is_available("cuda:999") is False
    with pytest.raises(ValueError, match="GPU is not available|gpu:999 does not exist"):
        devhal.gpu_memory_info("cuda:999")


def test_only_a_target_leaves_the_id_to_the_current_device(fresh):
    with fresh:
        assert devhal.default_stream("CPU").device == fresh
        assert devhal.default_stream("cpu").device == cpu(0)
    devhal.set_device("cuda", 3)
    assert devhal.current_context() == Context("cuda", 3) == Context("gpu:3", 3) == gpu(3)
    devhal.set_device(DEVICE)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Context("gpu:1", 0),
        lambda: devhal.set_device("cpu:1", 2),
        lambda: devhal.set_device(cpu(1), 2),
        lambda: devhal.set_context(device_target="cpu:1", device_id=2),
        lambda: devhal.get_device_name(0, "cpu:1"),
        lambda: devhal.memory_allocated("cpu:1", device="cpu:2"),
    ],
)
def test_two_names_that_disagree_are_refused(call):
    with pytest.raises(ValueError, match="disagree"):
        call()
    assert devhal.current_context() == DEVICE


def limit_of(device):
    devhal.empty(0, device=device)
    return devhal.memory_snapshot(device=device)["devices"][0]["stats"]["limit"]


SIZES = [
    *("1500000", "+1500000", "1.5e6", "15E+5", "1500000000e-3", "1_500_000", "1,500,000"),
    *("1'500'000", "1 500 000", "0x16E360", "0x16_e360", "0o5561540", "0b101101110001101100000"),
    *("1.5MB", "1,500 kB", "1.5e3kb", "1.5e-9PB", "1500000 bytes", "1500000.9", "1500000."),
    *(1.5e6, np.float32(1.5e6), np.int64(1500000), Decimal("1.5E+6"), Fraction(3000000, 2)),
]
QUARTERS = [
    "25%",
    " 25 % ",
    "2.5e1%",
    "0.25",
    ".25",
    "25e-2",
    0.25,
    np.float32(0.25),
    Fraction(1, 4),
]


@pytest.mark.parametrize("size", SIZES, ids=repr)
def test_a_limit_is_read_in_any_notation(size, fresh):
    devhal.configure(memory_limit=size, device=fresh)
    assert limit_of(fresh) == 1_500_000


@pytest.mark.parametrize("share", QUARTERS, ids=repr)
def test_a_percentage_or_a_fraction_is_a_share_of_the_device(share, fresh):
    total = limit_of(fresh)
    for limit, expected in ((share, total // 4), (MiB, MiB), (share, total // 4), (None, total)):
        devhal.configure(memory_limit=limit, device=fresh)
        assert limit_of(fresh) == expected


@pytest.mark.parametrize(("limit", "expected"), [("1", 1), (1.0, 1), ("0.5k", 512), ("0%", 0)])
def test_what_is_not_strictly_a_fraction_is_bytes(limit, expected, fresh):
    devhal.configure(memory_limit=limit, device=fresh)
    assert limit_of(fresh) == expected


@pytest.mark.parametrize(
    "limit",
    ["101%", "-5%", "%", "5%%", "1,5GB", "0,500", "1__0", "1e", "1e999", "0x", -0.5, float("nan")],
)
def test_a_limit_that_is_none_of_these_is_refused(limit, fresh):
    with pytest.raises(ValueError, match="memory_limit: '.*' is (not a size|too large|more than)"):
        devhal.configure(memory_limit=limit, device=fresh)


def test_a_share_bounds_the_cache(fresh):
    devhal.configure(cache_limit=8 * MiB / limit_of(fresh), device=fresh)
    devhal.empty(64 * MiB, devhal.uint8, device=fresh)
    assert 0 < devhal.memory_reserved(fresh) <= 8 * MiB


def test_a_share_in_a_variable_gives_way_to_the_programs_choice():
    program = """
        for number, limit in enumerate((..., "1MiB", None)):
            devhal.configure(memory_limit=limit)
            devhal.empty(1, device=f"cpu:{number}")
            print(devhal.memory_snapshot(device=f"cpu:{number}")["devices"][0]["stats"]["limit"])
    """
    half, chosen, total = map(int, run_python(program, DEVHAL_MEMORY_LIMIT="0.5").split())
    assert (half, chosen) == (total // 2, MiB)


def test_a_share_is_refused_where_there_is_no_device(tmp_path):
    with pytest.raises(ValueError, match="not a size"), devhal.trace(tmp_path / "t", limit="0.5"):
        pass


# Each sets `on` to whether the thing that its variable turns on is on.
SWITCHES = {
    "MXNET_USE_NAIVE_STORAGE_MANAGER": "devhal.empty(1); on = devhal.memory_reserved() == 0",
    "DEVHAL_MEMORY_HISTORY": """
        devhal.empty(1)
        on = bool(devhal.memory_snapshot(device=device)["devices"][0].get("history"))""",
    "DEVHAL_LAUNCH_BLOCKING": "on = failure()[0] == 'launch'",
    "DEVHAL_DUMP": "on = 'dump: ' in failure()[1]",
}
PROBE = """
import json, os, textwrap

def failure():
    stream, call = devhal.Stream(), "launch"
    try:
        stream.launch(lambda: 1 / 0)
        call = "synchronize"
        stream.synchronize()
    except devhal.DeviceError as error:
        return call, str(error)

seen = []
for number, word in enumerate({words!r}):
    os.environ[{variable!r}] = word
    with devhal.cpu(number) as device:  # Opening a device reads the variables.
        exec(textwrap.dedent({code!r}))
    seen.append(on)
print(json.dumps(seen))
"""


@pytest.mark.parametrize("variable", SWITCHES)
def test_a_boolean_in_a_variable_is_taken_as_people_type_it(variable):
    words = ["1", "0", "true", "False", "YES", "no", " On ", "off", "t", "f", "y", "N"]
    program = PROBE.format(words=words, variable=variable, code=SWITCHES[variable])
    assert json.loads(run_python(program)) == [True, False] * 6


@pytest.mark.parametrize("variable", [*SWITCHES, "DEVHAL_ALLOW_TF32", "DEVHAL_ALLOW_HF32"])
def test_any_other_word_is_an_error_that_names_the_variable(variable):
    program = """
        try:
            devhal.ones(1, device="cpu")
        except ValueError as error:
            print(error)
    """
    assert f"{variable} is wrong" in run_python(program, **{variable: "maybe"})


@pytest.mark.parametrize("key", ["hazards", "pool", "err_msg_mode"])
def test_a_settings_literal_type_lists_what_the_library_takes(key, fresh):
    literal = typing.get_args(typing.get_type_hints(devhal.configure)[key])[0]
    with pytest.raises(ValueError, match=key) as refusal:
        devhal.configure(**{key: "?"})
    taken = str(refusal.value).split("'")[3::2]
    assert {str(value) for value in typing.get_args(literal)} == set(taken)


class Plain(Context):
    pass


class Ranked(Context):
    __slots__ = ("rank",)

    def __init__(self, rank, /, *, kind):
        super().__init__(kind, rank + 1)
        self.rank = rank


class WithState(Context):
    def __getstate__(self):
        return {"packed": self.notes}

    def __setstate__(self, state):
        self.notes = state["packed"]


CLONES = {"copy": copy.copy, "deepcopy": copy.deepcopy} | {
    f"pickle{protocol}": lambda x, protocol=protocol: pickle.loads(pickle.dumps(x, protocol))
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1)
}
CONTEXTS = {
    "Context": lambda: gpu(2),
    "Plain": lambda: Plain("gpu:2"),
    "Ranked": lambda: Ranked(1, kind="gpu"),
    "WithState": lambda: WithState("gpu", 2),
}


@pytest.mark.parametrize("how", CLONES)
@pytest.mark.parametrize("kind", CONTEXTS)
def test_a_context_keeps_its_class_and_attributes_in_every_kind_of_copy(kind, how):
    original = CONTEXTS[kind]()
    original.notes = [original]
    clone = CLONES[how](original)
    assert (type(clone), clone, hash(clone)) == (type(original), gpu(2), hash(gpu(2)))
    assert clone.notes[0] is (original if how == "copy" else clone)
    assert getattr(clone, "rank", None) == getattr(original, "rank", None)


@pytest.mark.parametrize("kind", CONTEXTS)
def test_a_context_can_be_weakly_referenced_and_defers_to_other_types(kind):
    context = CONTEXTS[kind]()
    assert context == mock.ANY
    assert context != "gpu:2"
    reference = weakref.ref(context)
    assert reference() is context
    del context
    assert reference() is None


def test_a_released_pickle_of_a_context_loads():
    assert pickle.loads(b"cdevhal._core\nContext\np0\n(Vgpu\np1\nI2\ntp2\nRp3\n.") == gpu(2)
