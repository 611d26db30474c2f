"""A Sphinx extension that lists every public name in the reference, and warns of any with no text.

Python's names are those in each module's `__all__`, with their classes' members. Those of C and
C++ are what Doxygen finds in include/devhal, outside `detail`.
"""

import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType, WrapperDescriptorType
from xml.etree import ElementTree

from docutils.nodes import Node
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.ext.napoleon.docstring import GoogleDocstring
from sphinx.util.docutils import SphinxDirective
from sphinx.util.inspect import signature, stringify_signature
from sphinx.util.logging import getLogger

import devhal

HEADERS = Path(__file__).parents[1] / "include"
DOXYFILE = """
INPUT = devhal devhal/mxnet
EXCLUDE = devhal/export.h
EXCLUDE_SYMBOLS = detail std
EXTRACT_ALL = YES
HIDE_FRIEND_COMPOUNDS = YES
MACRO_EXPANSION = YES
PREDEFINED = DEVHAL_API= DEVHAL_INLINE=inline
AUTOLINK_SUPPORT = NO
MAX_INITIALIZER_LINES = 1
GENERATE_HTML = NO
GENERATE_LATEX = NO
GENERATE_XML = YES
XML_PROGRAMLISTING = NO
QUIET = YES
WARN_AS_ERROR = FAIL_ON_WARNINGS
"""
# Special methods whose docstrings have rules of their own.
SPECIAL = {"init", "call", "await", "getitem", "setitem", "dlpack", "cuda_array_interface"}


def lacks_text(name: str) -> None:
    getLogger(__name__).warning(f"the public name {name} has no docstring or comment")


def public_modules() -> Iterator[ModuleType]:
    """Packages come before their modules. `devhal.cli` is the command, which is no library."""
    yield devhal
    for _, name, _ in pkgutil.walk_packages(devhal.__path__, "devhal."):
        if "._" not in name and not name.startswith("devhal.cli"):
            yield importlib.import_module(name)


def documentation(value: object) -> tuple[list[str], str]:
    """The signatures and the text. nanobind begins a docstring with the signatures."""
    text = inspect.cleandoc(value.__doc__ or "")
    signatures = []
    if type(value).__module__ == "nanobind":
        head, _, text = text.partition("\n\n")
        signatures = [line[line.index("(") :] for line in head.splitlines()]
    elif inspect.isroutine(value):
        signatures = [stringify_signature(signature(value))]
    signatures = [re.sub(r"\b(devhal\._core|collections\.abc|typing)\.", "", s) for s in signatures]
    return [re.sub(r"^\(self(, /)?(, )?", "(", each) for each in signatures], text


def entry(kind: str, name: str, value: object) -> str:
    signatures, text = documentation(value)
    if not text:
        lacks_text(name)
    text = re.sub(r"^(\S.*\n\n)(?=    )", r"\1::\n\n", text, flags=re.M)  # An indented example.
    head = "\n   ".join(name + each for each in signatures) or name
    return f".. py:{kind}:: {head}\n\n{textwrap.indent(str(GoogleDocstring(text)), '   ')}"


def class_entries(name: str, kind: type) -> Iterator[str]:
    yield entry("exception" if issubclass(kind, BaseException) else "class", name, kind)
    for member in vars(kind):
        value = inspect.unwrap(getattr(kind, member))
        is_special = member.strip("_") in SPECIAL
        if isinstance(value, WrapperDescriptorType) or member in getattr(kind, "_fields", ()):
            continue  # The class's own text covers it.
        if not member.startswith("_") or (is_special and documentation(value)[1]):
            form = "method" if callable(value) else "property"
            yield textwrap.indent(entry(form, member, value), "   ")


def python_entries() -> Iterator[str]:
    first_names: dict[int, str] = {}  # Most of MindSpore's names stand in several modules.
    named = list(named_entries(first_names))
    yield from named
    yield "Types in signatures\n-------------------\n\n.. py:currentmodule:: devhal"
    yield "The calls above return or take these types, which are not imported by name."
    used = set(re.findall(r"\w+", " ".join(re.findall(r"\.\. py:\w+:: .*", "\n".join(named)))))
    for path in sorted(path for path in sys.modules if path.startswith("devhal._")):
        for name, kind in inspect.getmembers(sys.modules[path], inspect.isclass):
            if name in used and kind.__module__ == path and id(kind) not in first_names:
                yield from class_entries(name, kind)


def named_entries(first_names: dict[int, str]) -> Iterator[str]:
    for module in public_modules():
        yield f"{module.__name__}\n{'-' * len(module.__name__)}"
        yield entry("module", module.__name__, module)
        aliases = []
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if (first := first_names.setdefault(id(value), path)) != path:
                aliases.append(f":py:obj:`{name} <{first}>`")
            elif inspect.isclass(value):
                yield from class_entries(name, value)
            elif callable(value):
                yield entry("function", name, value)
            elif not inspect.ismodule(value):
                yield f".. py:data:: {name}\n   :type: {type(value).__name__}"
        if aliases:
            yield f"This module also has {', '.join(aliases)}."


def read_xml(folder: Path, name: str) -> ElementTree.Element:
    return ElementTree.parse(folder / f"{name}.xml").getroot()


def native_names(folder: Path) -> dict[str, bool]:
    """The names of C and C++ but for constructors and operators, and whether each has a comment.

    Overloads may share a comment, and a class's comment may describe its members by name.
    """
    described: dict[str, bool] = {}
    for listed in read_xml(folder, "index").iter("compound"):
        (compound,) = read_xml(folder, listed.attrib["refid"])
        scope = compound.findtext("compoundname", "")
        is_class = compound.attrib["kind"] in ("class", "struct")
        if compound.get("prot", "public") != "public":
            continue
        named = {code.text for code in compound.findall("./*/para/computeroutput")}
        members = compound.findall(".//memberdef[@prot='public']")
        for each in [compound, *members] if is_class else members:
            name = each.findtext("name", "")
            is_plain = name.startswith(("operator", "~", "@")) or scope.endswith(f"::{name}")
            if not is_plain and name not in named and each.get("kind") != "friend":
                text = each.findall("./briefdescription/*") + each.findall(
                    "./detaileddescription/*"
                )
                path = f"{scope}::{name}".removesuffix("::")
                described[path] = described.get(path, False) or bool(text)
    return described


def check_native_names(app: Sphinx, environment: BuildEnvironment) -> None:
    entries = {each[0] for each in environment.domains["cpp"].get_objects()}
    entries |= {each[0].replace(".", "::") for each in environment.domains["c"].get_objects()}
    for path, described in sorted(native_names(app.outdir.parent / "xml").items()):
        if not described:
            lacks_text(path)
        if path.removeprefix("c_api.h::") not in entries:
            getLogger(__name__).warning(f"the public name {path} is not in the reference")


def run_doxygen(app: Sphinx) -> None:
    folder = app.outdir.parent / "xml"
    settings = f'{DOXYFILE}XML_OUTPUT = "{folder}"'
    subprocess.run(["doxygen", "-"], input=settings, cwd=HEADERS, text=True, check=True)
    app.config.breathe_projects = {"devhal": str(folder)}
    app.config.breathe_default_project = "devhal"


class PythonNames(SphinxDirective):
    """For a block of reStructuredText."""

    def run(self) -> list[Node]:
        text = "\n\n".join(python_entries())
        return self.parse_text_to_nodes(text, allow_section_headings=True)


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", run_doxygen)
    app.connect("env-check-consistency", check_native_names)
    app.add_directive("python-names", PythonNames)
