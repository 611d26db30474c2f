"""Fuzzes each parser in turn: those in C++ with libFuzzer, and those in Python with Atheris."""

import argparse
import contextlib
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

LIMITS = ["-timeout=5", "-rss_limit_mb=1536", "-malloc_limit_mb=256", "-len_control=10"]


def python_targets():
    from python_targets import TARGETS

    return TARGETS


@contextlib.contextmanager
def python_target(name):
    with tempfile.TemporaryDirectory(prefix="devhal-fuzz-") as folder:
        yield python_targets()[name](Path(folder))


def seeded_pass(name):
    """A fixed series of inputs, which needs no fuzzing engine."""
    source = random.Random(1)
    with python_target(name) as feed:
        outcomes = {feed(source.randbytes(48)) for _ in range(250)}
    assert outcomes == {False, True}


def be_fuzzer(name, flags):
    import atheris

    # With `damage` too, the corpus keeps an input for each kind of damage.
    with atheris.instrument_imports(include=["devhal", "damage"]):
        for module in ("damage", "devhal.cli.dump", "devhal.cli.replay", "devhal.cli.view"):
            __import__(module)
    with python_target(name) as feed:
        atheris.Setup([sys.argv[0], *flags], lambda data: feed(data) and None)
        atheris.Fuzz()


def fuzz(name, program, arguments):
    corpus = arguments.build / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    log = corpus.with_suffix(".log")
    flags = [*LIMITS, f"-max_total_time={arguments.seconds}", f"-artifact_prefix={corpus}-"]
    with log.open("w") as output, tempfile.TemporaryDirectory() as scratch:
        variables = {"FUZZ_TARGET": name, "FUZZ_SEEDS": str(corpus), "TMPDIR": scratch}
        status = subprocess.call(
            [*program, *flags, corpus], env=os.environ | variables, stdout=output, stderr=output
        )
    lines = log.read_text(errors="replace").splitlines()
    if status == 0:
        print(f"{name}: {next(line for line in lines if 'DONE' in line)}", flush=True)
    else:
        print(*lines[-40:], f"{name} FAILED: see {log}", sep="\n", flush=True)
    return status == 0


def main():
    if sys.argv[1:2] == ["--seeded"]:
        return seeded_pass(sys.argv[2])
    if sys.argv[1:2] == ["--atheris"]:
        return be_fuzzer(sys.argv[2], sys.argv[3:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of the fuzz preset")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--only", default="", help="targets, between blanks")
    arguments = parser.parse_args()
    native = arguments.build / "bin" / "fuzz_test"
    programs = {name: [native] for name in subprocess.check_output([native], text=True).split()}
    programs |= {name: [sys.executable, __file__, "--atheris", name] for name in python_targets()}
    names = arguments.only.split() or list(programs)
    if unknown := set(names) - set(programs):
        parser.error(f"no target is called {', '.join(unknown)}; use {', '.join(programs)}")
    if arguments.seconds < 1:
        parser.error("--seconds must be 1 or more")
    passed = [fuzz(name, programs[name], arguments) for name in names]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
