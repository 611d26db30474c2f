from pathlib import Path

import devhal
from support import TARGET


def on_standin():
    loaded = TARGET == "Ascend" and devhal.is_available(TARGET)
    return loaded and "libascend_standin" in Path("/proc/self/maps").read_text()


collect_ignore = [] if on_standin() else ["test_on_standin.py"]
