"""Loads a pickle of dicts, lists, text and numbers, from a source that is not trusted."""

from __future__ import annotations

import io
import pickle
import pickletools
import re
from typing import NoReturn

from devhal.cli._fields import DamageError, require

# A run of the opcodes whose cost is small and fixed. The only tuples are pairs of integers, since
# hashing a deep tuple overflows the stack, and hashing one that shares its parts may never end.
_HARMLESS = re.compile(
    rb"""(?: h. | j.... | q.                                            # The memo
           | [\x94(}\])aesuN\x88\x89]                                   # Lists, dicts, constants
           | (?: (?: K. | M.. | J.... ) (?: \x95.{8} )? ){2} \x86       # TUPLE2, across any FRAME
           | K. | M.. | J.... | \x8a\x06.{6} | \x8a\x07.{7} | G.{8}     # Numbers
           | \x95.{8} | \x80.                                           # FRAME, PROTO
        ){0,1000}""",
    re.DOTALL | re.VERBOSE,
)
_OPCODES = {opcode.code.encode("latin-1"): opcode.name for opcode in pickletools.opcodes}
_CHECKED_ALONE = {"SHORT_BINUNICODE", "BINUNICODE", "LONG1", "LONG_BINPUT"}
_CLASSES = {"GLOBAL", "STACK_GLOBAL", "INST", "EXT1", "EXT2", "EXT4"}
_NO_CLASSES = "it names a class or a function, which is refused since it could run code"


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(_NO_CLASSES)


class _WholeFile(io.BytesIO):
    def peek(self, _size: int = 0) -> bytes:
        """Read frame by frame, a false frame's end would show opcodes that `_screen` never saw."""
        return self.getvalue()[self.tell() :]


def is_pickle(contents: bytes) -> bool:
    return re.match(rb"\x80[\x02-\x05]", contents) is not None


def _screen(contents: bytes, path: str) -> None:
    """Refuses what would have the unpickler take memory or time out of proportion to the file."""
    stream = io.BytesIO(contents)
    while run := _HARMLESS.match(contents, stream.tell()):
        at = stream.seek(run.end())
        if at > run.start():
            continue
        name = _OPCODES.get(contents[at : at + 1])
        if name == "STOP":
            return
        if name in _CLASSES:
            raise ValueError(f"{path} is not a memory snapshot of PyTorch: {_NO_CLASSES}")
        if not contents.endswith(pickle.STOP):
            raise ValueError(f"{path} is damaged or cut short: it does not end as a pickle does")
        require(name, f"byte {at} is not an opcode of a pickle")
        if name not in _CHECKED_ALONE:
            raise ValueError(
                f"{path} is not a memory snapshot of PyTorch: byte {at} is the opcode {name}, "
                "which snapshots do not use"
            )
        try:
            _, argument, _ = next(pickletools.genops(stream))
        except ValueError as error:
            raise DamageError(f"{error!s:.100}") from None
        # The unpickler makes room for every index below this one.
        require(name != "LONG_BINPUT" or (argument or 0) < at, "an index in it is out of range")


def load_plain(contents: bytes, path: str) -> object:
    _screen(contents, path)
    try:
        return _Unpickler(_WholeFile(contents)).load()
    except MemoryError:
        raise
    except Exception as error:  # The module gives no complete list of them.
        raise DamageError(f"{error!s:.100}") from None
