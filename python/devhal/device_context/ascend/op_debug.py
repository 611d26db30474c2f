"""The settings that AscendCL reads when it starts."""

from __future__ import annotations

from collections.abc import Mapping

from devhal import _core
from devhal._settings import op_changes

__all__ = ["aclinit_config"]


def aclinit_config(config: Mapping[str, object]) -> None:
    """Set what `aclInit` is given, before the first use of an Ascend device.

    The settings also govern devhal itself on every device, as they do through `configure`.
    Calls accumulate. One that raises changes nothing. devhal calls `aclInit` at the first op,
    allocation or stream on an Ascend device, and not when devices are selected, counted or named.

    CANN applies "max_opqueue_num" to its `aclop` models only; the variable `ACLNN_CACHE_LIMIT`
    bounds aclnn's cache. Under "err_msg_mode" "1", CANN's text in an error may include other
    threads' errors. CANN's own dumps go into `ascend-UID` under the dump folder, where UID is your
    user id. Unless that is a folder of your own with mode 0700, and not a link, devhal warns and
    does not ask CANN for dumps.

    Args:
        config: Any of these keys.
            "max_opqueue_num": The most prepared ops that are cached; "20000" by default.
            "err_msg_mode": "0" keeps the last error by thread; "1", the default, by process.
            "dump": {"dump_scene": "lite_exception"}, the default, or "lite_exception:disable".
            That dictionary also takes "dump_path", the folder for dumps.

    Raises:
        DeviceError: devhal has already called `aclInit`. `configure` can still change the settings
            for devhal alone.
        ValueError: A key is unknown, or a value is wrong.
        TypeError: A value has the wrong type.
    """
    if not isinstance(config, Mapping):
        raise TypeError(f"aclinit_config: config must be a dict, not {type(config).__name__}")
    _core.configure_before_start(op_changes("aclinit_config", config), _core.Context("ascend"))
