"""Turns any bytes into damage to a sound document, so that most inputs get past the syntax."""

import copy

VALUES = [
    *(None, True, False, [], {}, [[]], [None], 0.5, 1e308, float("nan"), float("inf")),
    *(-1, 0, 1, 2, 511, 2**31, 2**47, 2**47 + 1, 2**63 - 1, 2**63, 2**64 - 1, 2**64, 10**400),
    *("", "0", ".", "a\nb", "\0", "\x1b[2J", "\ud800", "</script>", "é" * 5000, [1] * 3000),
]


class Choices:
    """Reads decisions from the input. When it runs out, each is the first option."""

    def __init__(self, data):
        self._data = iter(data)

    def below(self, count):
        number = next(self._data, 0)
        return (number if count <= 256 else number << 8 | next(self._data, 0)) % count

    def one_of(self, options):
        return options[self.below(len(options))]

    def few_bytes(self):
        return bytes(self.below(256) for _ in range(self.below(6)))


def _places(value):
    if isinstance(value, dict | list) and len(value) < 100:
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def _nudged(value, choices):
    if isinstance(value, bytes):
        return damaged_bytes(value, choices)
    if isinstance(value, str):
        return damaged_bytes(value.encode(errors="replace"), choices).decode("latin-1")
    if isinstance(value, int):
        return value + choices.below(256) - 128
    return value[::-1] + value[:1] if isinstance(value, list) else [value]


def damaged(document, choices):
    """A copy of a list or a dict, with up to three of its parts changed at any depth."""
    document = copy.deepcopy(document)
    for _ in range(choices.below(4)):
        if not (places := list(_places(document))):
            break
        holder, key = choices.one_of(places)
        match choices.below(5):
            case 0:
                holder[key] = copy.deepcopy(choices.one_of(VALUES))
            case 1:
                other, other_key = choices.one_of(places)
                holder[key] = copy.deepcopy(other[other_key])
            case 2:
                holder[key] = _nudged(holder[key], choices)
            case 3 if isinstance(holder, dict):
                holder[str(choices.one_of(VALUES))] = holder.pop(key)
            case _:
                del holder[key]
    return document


def damaged_bytes(contents, choices):
    """With a few bytes replaced, or cut short."""
    at = choices.below(len(contents) + 1)
    return contents[:at] + choices.few_bytes() + contents[at + choices.one_of([0, 1, 2, 10**9]) :]
