"""Streams, events, errors and functions behave as Python's own objects do."""

import copy
import inspect
import pickle
import pydoc
import weakref

import cloudpickle
import pytest

import devhal
from devhal import Event, Stream, StreamCtx
from support import DEVICE, ON_CPU, OTHER, Gate, run_python


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def public_callables():
    modules = [devhal, devhal.ops, devhal.hal, devhal.runtime, devhal.context]
    found = {}
    for module in modules:
        for name in module.__all__:
            value = getattr(module, name)
            if not callable(value):
                continue
            found[f"{module.__name__}.{name}"] = value
            if inspect.isclass(value) and not issubclass(value, BaseException):
                for member in vars(value):
                    if not member.startswith("_") and callable(getattr(value, member)):
                        found[f"{value.__name__}.{member}"] = getattr(value, member)
    return found


def test_every_public_name_has_a_signature_and_help_and_can_be_copied():
    callables = public_callables()
    assert len(callables) > 150
    for name, value in callables.items():
        assert copy.copy(value) is copy.deepcopy(value) is pickled(value) is value, name
        text = pydoc.render_doc(value, renderer=pydoc.plaintext)
        assert inspect.getdoc(value), name
        parameters = inspect.signature(value).parameters
        assert "arg0" not in parameters, name
        assert all(each in text for each in parameters if each != "args"), name


def test_a_signature_binds_as_the_call_does():
    def plain(function):
        parameters = inspect.signature(function).parameters.values()
        return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))

    assert plain(Stream) == "(priority=0, *, device=None, name=None, stream_id=None, stream=None)"
    assert plain(Stream.launch) == "(self, fn, reads=(), writes=(), *, args=(), name=None)"
    assert plain(Stream().launch) == "(fn, reads=(), writes=(), *, args=(), name=None)"
    assert plain(Event) == "(enable_timing=False, blocking=False)"
    assert inspect.signature(devhal.ones).return_annotation == "Tensor"


def test_a_bound_method_is_pickled_with_its_object():
    assert pickled(devhal.Tensor([1, 2]).tolist)() == [1, 2]


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, pickled])
def test_values_survive_every_copy(clone):
    for value in (devhal.float32, devhal.gpu(1), devhal.get_current_device()):
        assert clone(value) == value
    for make in (devhal.get_device_properties, devhal.op_cache_info):
        original = make(DEVICE) if make is devhal.get_device_properties else make()
        assert repr(clone(original)) == repr(original)
    for kind in (devhal.DeviceError, devhal.OutOfMemoryError, devhal.RaceError):
        twin = clone(kind("why"))
        assert (type(twin), twin.args) == (kind, ("why",))


@pytest.mark.parametrize("base", [Stream, Event])
@pytest.mark.parametrize("subclassed", [False, True])
@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_stream_or_an_event_is_the_same_one(base, subclassed, clone):
    class Labelled(base):
        def __init__(self, label):
            super().__init__()

    original = Labelled("x") if subclassed else base()
    original.notes = [original]
    twin = clone(original)
    assert type(twin) is type(original)
    assert twin.notes[0] is (twin if clone is copy.deepcopy else original)
    stream = original if base is Stream else Stream()
    with Gate(stream):
        if base is Event:
            original.record(stream)
        assert not twin.query()
    assert weakref.ref(twin)() is twin
    with pytest.raises(TypeError, match="only in its own process"):
        pickle.dumps(original)


@pytest.mark.parametrize("base", [devhal.Tensor, devhal.Context, Stream, Event])
def test_a_subclass_reaches_another_process_through_cloudpickle(base):
    class Labelled(base):
        label = "kept"

    sent = Labelled([1]) if base is devhal.Tensor else Labelled
    printed = run_python(f"import pickle; print(pickle.loads({cloudpickle.dumps(sent)}).label)")
    assert printed == "kept"


def test_a_streams_name_keeps_its_letters_in_messages():
    stream = Stream(name="加载 é\x1b")
    with Gate(stream), pytest.raises(TimeoutError, match=r"'加载 é\\x1b'"):
        stream.synchronize(0)


def test_streams_have_mindspores_and_pytorchs_names():
    stream = Stream(name="a")
    assert Stream(stream=stream) == stream == StreamCtx(stream).stream
    with pytest.raises(ValueError, match="as it is"):
        Stream(-1, stream=stream)
    assert (stream.stream_id(), stream.stream_ptr()) == (stream.id, stream.native_handle)
    assert type(stream.device_stream()).__name__ == ("NoneType" if ON_CPU else "PyCapsule")
    least, greatest = Stream.priority_range()
    assert least >= 0 >= greatest
    assert Stream.priority_range("cpu") == (2**31 - 1, -(2**31))
    assert Event().device is None
    assert Stream(device=OTHER).record_event().device == OTHER
