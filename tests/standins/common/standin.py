"""Python's side of control.h: what tests may ask of any stand-in driver."""

import contextlib
import ctypes


class Standin:
    """The controls of the stand-in that `library` names."""

    def __init__(self, library):
        self.library = ctypes.CDLL(str(library))
        for name in ("standin_all_calls", "standin_claim_misuse"):
            getattr(self.library, name).restype = ctypes.c_char_p
        for name in ("standin_live", "standin_close_gate"):
            getattr(self.library, name).restype = ctypes.c_int64

    def calls(self):
        """How often each entry point was called since the last reset."""
        lines = self.library.standin_all_calls().decode().splitlines()
        return {name: int(count) for name, count in map(str.split, lines)}

    def reset_calls(self):
        self.library.standin_reset_calls()

    def inject(self, name, status, *, skip=0, times=1):
        self.library.standin_inject(name.encode(), status, skip, times)

    def set(self, key, value):
        self.library.standin_set(key.encode(), ctypes.c_int64(value))

    def live(self, kind):
        return self.library.standin_live(kind.encode())

    def claim_misuse(self):
        return self.library.standin_claim_misuse().decode()

    @contextlib.contextmanager
    def gate(self, native_stream):
        """Holds back whatever is queued on the stream until the block ends."""
        gate = self.library.standin_close_gate(ctypes.c_size_t(native_stream))
        try:
            yield
        finally:
            self.library.standin_open_gate(ctypes.c_int64(gate))
