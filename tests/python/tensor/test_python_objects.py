"""Tensors, their subclasses and dtypes behave as Python's own objects do."""

import copy
import gc
import pickle
import sys
import weakref

import pytest

import devhal
from devhal import Tensor
from processes import handle_of
from support import DEVICE, HOST, OTHER, assert_holds


class Parameter(Tensor):
    def __init__(self, name, values, **options):
        super().__init__(values, **options)
        self.name = name


class Slotted(Tensor):
    __slots__ = ("name", "unset")

    def __init__(self, name, values):
        super().__init__(values)
        self.name = name


class Stateful(Parameter):
    def __getstate__(self):
        return "".join(self.name)

    def __setstate__(self, state):
        self.name = [state]


class Reducing(Parameter):
    def __reduce__(self):
        return Reducing, (self.name, self.tolist())


def pickled(protocol):
    return lambda x: pickle.loads(pickle.dumps(x, protocol))


DEEP_COPIES = {
    "deepcopy": copy.deepcopy,
    "multiprocessing": lambda x: pickle.loads(handle_of(x)),
    **{f"pickle {protocol}": pickled(protocol) for protocol in (0, 2, 5)},
}
COPIES = {"copy": copy.copy, **DEEP_COPIES}


@pytest.mark.parametrize("how", COPIES)
@pytest.mark.parametrize("cls", [Parameter, Slotted, Stateful, Reducing])
def test_a_subclass_keeps_its_class_and_attributes_in_every_copy(cls, how):
    original = cls(["weight"], [1.0, 2.0])
    twin = COPIES[how](original)
    original += 1
    assert (type(twin), twin.name, twin.device) == (cls, ["weight"], DEVICE)
    assert (twin.name is original.name) == (how == "copy" and cls is not Stateful)
    assert_holds(twin, [1, 2])


@pytest.mark.parametrize("how", DEEP_COPIES)
def test_an_attribute_may_refer_to_its_tensor(how):
    original = Parameter("weight", [1.0])
    original.owner = {"weight": original}
    twin = DEEP_COPIES[how](original)
    assert twin.owner["weight"] is twin


def test_a_shared_subclass_is_sent_without_a_copy():
    original = Parameter("weight", [1.0], device="cpu_shared")
    received = pickle.loads(handle_of(original))
    received += 1
    assert (type(received), received.name, original.item()) == (Parameter, "weight", 2)


@pytest.mark.parametrize(
    "make", [lambda: devhal.ones(2), lambda: devhal.ones(2)[1:], lambda: Slotted("", [1])]
)
def test_a_weak_reference_dies_with_its_tensor(make):
    tensor, ended = make(), []
    reference = weakref.ref(tensor, ended.append)
    cache = weakref.WeakValueDictionary(entry=tensor)
    assert reference() is cache["entry"] is tensor
    del tensor
    successor = make()  # It may take the dead object's place.
    assert (reference(), ended, len(cache)) == (None, [reference], 0)
    assert weakref.getweakrefcount(successor) == 0


def test_a_cycle_through_a_subclass_is_collected(allocated):
    tensor = Parameter("weight", [1.0])
    tensor.itself = tensor
    del tensor
    gc.collect()
    assert allocated() == 0


@pytest.mark.parametrize("how", COPIES)
def test_a_dtype_stays_itself(how):
    assert COPIES[how](devhal.uint16) is weakref.ref(devhal.uint16)()


def test_getsizeof_counts_the_elements_in_host_memory():
    for device in (HOST, DEVICE):
        sizes = [sys.getsizeof(devhal.empty(count, device=device)) for count in (0, 1000)]
        assert sizes[1] - sizes[0] == (4000 if device == HOST else 0)


@pytest.mark.parametrize("absent", ["gpu:99", "ascend:99", "opencl:99"])
def test_a_pickle_of_a_device_that_is_absent_loads_on_the_current_one(absent):
    load, (version, dtype, shape, _, data) = Tensor([1, 2]).__reduce_ex__(4)
    with OTHER:
        loaded = load(version, dtype, shape, absent, data)
    assert (loaded.device, loaded.tolist()) == (OTHER, [1, 2])
