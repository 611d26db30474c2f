"""What every target's module has."""

from dataclasses import dataclass

from devhal import _devices


@dataclass(frozen=True)
class Target:
    name: str

    def is_available(self) -> bool:
        """Whether the driver for this kind of device is installed and sees a device."""
        return _devices.is_available(self.name)

    def device_count(self) -> int:
        """The number of devices. Raises RuntimeError, with the reason, if there are none."""
        try:
            return _devices.device_count(self.name)
        except ValueError as error:
            raise RuntimeError(str(error)) from None
