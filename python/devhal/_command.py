"""Lets Ctrl-C end the `devhal` command quietly while the package loads. It is imported first."""

import signal
import sys


def _is_starting() -> bool:
    if sys.argv[:1] == ["-m"]:  # Python has not found the module yet.
        return sys.orig_argv[-len(sys.argv) :][:1] in (["devhal"], ["-mdevhal"])
    script: str = getattr(sys.modules.get("__main__"), "__file__", None) or ""
    return script.endswith("/bin/devhal")


if _is_starting():
    signal.signal(signal.SIGINT, signal.SIG_DFL)
