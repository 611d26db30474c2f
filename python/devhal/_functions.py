"""Makes compiled functions and classes work with `help`, `inspect`, `copy` and `pickle`."""

from __future__ import annotations

import copyreg
import re
import sys
from typing import TYPE_CHECKING, Any

from devhal import _core

if TYPE_CHECKING:
    from inspect import Signature


def _signature(function: Any) -> Signature:
    """From nanobind's text of the first overload, in which \\0 stands for the first default."""
    import ast
    from inspect import Parameter, Signature

    text, _, values = function.__nb_signature__[0]
    (definition,) = ast.parse(re.sub(r"\\=?(\d+)", r"\1", text) + ": ...").body
    assert isinstance(definition, ast.FunctionDef)
    given = definition.args
    positional = given.posonlyargs + given.args
    defaults = dict(zip(reversed(positional), reversed(given.defaults), strict=False))
    defaults.update((a, d) for a, d in zip(given.kwonlyargs, given.kw_defaults, strict=True) if d)

    def hint(node: ast.expr | None) -> Any:
        if node is None:
            return Parameter.empty
        return ast.unparse(node).replace("devhal._core.", "")

    def default(argument: ast.arg) -> Any:
        if argument not in defaults:
            return Parameter.empty
        value = ast.literal_eval(defaults[argument])
        return values[value] if type(value) is int and values else value

    groups = (
        (given.posonlyargs, Parameter.POSITIONAL_ONLY),
        (given.args, Parameter.POSITIONAL_OR_KEYWORD),
        ([given.vararg], Parameter.VAR_POSITIONAL),
        (given.kwonlyargs, Parameter.KEYWORD_ONLY),
        ([given.kwarg], Parameter.VAR_KEYWORD),
    )
    parameters = [
        Parameter(each.arg, kind, default=default(each), annotation=hint(each.annotation))
        for arguments, kind in groups
        for each in arguments
        if each is not None
    ]
    return Signature(parameters, return_annotation=hint(definition.returns))


def _without_self(function: Any) -> Signature:
    signature = _signature(function)
    return signature.replace(parameters=list(signature.parameters.values())[1:])


def _class_signature(kind: type) -> object:
    """None leaves it to `inspect`, as for a subclass."""
    initialize = vars(kind).get("__init__")
    if hasattr(initialize, "__nb_signature__"):
        return _without_self(initialize)
    return vars(kind).get("__signature__")


def install() -> None:
    # cloudpickle stores a subclass by value, and its metaclass by name.
    metaclass = type(_core.Tensor)
    _core.extend_type(metaclass, {"__module__": _core.__name__})
    setattr(_core, metaclass.__qualname__, metaclass)
    if sys.version_info < (3, 12):  # There, a compiled `__new__` can hide `__init__`.
        _core.extend_type(metaclass, {"__signature__": property(_class_signature)})

    function, method = type(_core.ones), type(_core.Event.query)
    bound = type(_core.Event().query)
    # `help` takes whatever has a `__get__` for a function.
    _core.extend_type(function, {"__get__": lambda self, *_: self})
    for kind in (function, method):
        _core.extend_type(kind, {"__signature__": property(_signature)})
        copyreg.pickle(kind, lambda each: each.__qualname__)
    _core.extend_type(bound, {"__signature__": property(lambda each: _without_self(each.__func__))})
    copyreg.pickle(bound, lambda each: (getattr, (each.__self__, each.__name__)))  # type: ignore[attr-defined]
