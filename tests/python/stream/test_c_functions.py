"""What a launched C function takes in `args`."""

import ctypes
import os
import threading

import pytest

import devhal

pytestmark = pytest.mark.host


def launch_c(argtypes, args):
    """Launches a C function, and returns what it got."""
    seen, stream = [], devhal.Stream()
    stream.launch(ctypes.CFUNCTYPE(None, *argtypes)(lambda *got: seen.extend(got)), args=args)
    stream.synchronize()
    return seen


def test_a_c_function_takes_pointers_in_args():
    number, numbers = ctypes.c_int(5), (ctypes.c_int * 2)(6, 7)
    pointers = [
        None,
        12345,
        ctypes.c_void_p(9),
        ctypes.byref(number),
        ctypes.pointer(number),
        numbers,
    ]
    address = ctypes.addressof
    expected = [None, 12345, 9, address(number), address(number), address(numbers)]
    assert launch_c([ctypes.c_void_p] * 6, pointers) == expected
    assert launch_c([ctypes.c_char_p, ctypes.c_wchar_p], [b"text", "wide"]) == [b"text", "wide"]
    assert launch_c([ctypes.POINTER(ctypes.c_int)], [number])[0][0] == 5
    with pytest.raises(TypeError, match=r"args\[0\] is 1.5, which does not convert"):
        launch_c([ctypes.c_void_p], [1.5])
    with pytest.raises(TypeError, match="does not convert"):
        launch_c([ctypes.POINTER(ctypes.c_double)], [numbers])
    with pytest.raises(ValueError, match="out of the range"):
        launch_c([ctypes.c_void_p], [-1])


def test_what_a_pointer_points_to_lives_until_the_c_function_has_run():
    stream, gate, out = devhal.Stream(), threading.Event(), devhal.zeros(8, devhal.uint8)
    copy = ctypes.CDLL(None).memcpy
    copy.argtypes, copy.restype = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t], None
    stream.launch(gate.wait)
    text = os.urandom(8)
    stream.launch(copy, writes=[out], args=[ctypes.create_string_buffer(text * 100), 8])
    others = [ctypes.create_string_buffer(801) for _ in range(100)]
    gate.set()
    assert bytes(out.tolist()) == text != others[0].raw[:8]
    copy.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint8]
    with pytest.raises(ValueError, match="out of the range"):
        stream.launch(copy, writes=[out], args=[0, 256])


def test_a_pointer_may_be_pointed_elsewhere_after_the_launch():
    stream, gate, seen = devhal.Stream(), threading.Event(), []
    kinds = [ctypes.c_char_p, ctypes.POINTER(ctypes.c_int64)]
    function = ctypes.CFUNCTYPE(None, *kinds)(lambda text, number: seen.append((text, number[0])))
    text, number = (kind() for kind in kinds)
    stream.launch(gate.wait)
    for step in range(1, 5):
        text.value, number.contents = bytes([step]) * 100, ctypes.c_int64(step)
        stream.launch(function, args=[text, number])
    gate.set()
    stream.synchronize()
    assert seen == [(bytes([step]) * 100, step) for step in range(1, 5)]


def test_numbers_may_come_as_ctypes_has_them():
    kinds = [ctypes.c_uint, ctypes.c_double]
    assert launch_c(kinds, [ctypes.c_uint(1), ctypes.c_double(2.5)]) == [1, 2.5]


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
@pytest.mark.parametrize("signed", [True, False])
def test_a_c_function_takes_every_integer_that_fits(bits, signed):
    kind = getattr(ctypes, f"c_{'' if signed else 'u'}int{bits}")
    least, most = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    assert launch_c([kind, kind], [least, most]) == [least, most]
    for wrong in (least - 1, most + 1):
        with pytest.raises(ValueError, match="out of the range"):
            launch_c([kind], [wrong])
