"""The zero of a rig without home switches: set by hand, and kept by leaving the prisms on it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hscube.atomic import replacing
from scanner.devices.interfaces import DeviceError, Motors, StreamingMotors


def _marker(data_dir: Path) -> Path:
    return data_dir / "prisms-at-zero"


def is_parked(data_dir: Path) -> bool:
    return _marker(data_dir).exists()


def set_parked(data_dir: Path, parked: bool) -> None:
    if parked:
        data_dir.mkdir(parents=True, exist_ok=True)
        with replacing(_marker(data_dir)) as path:
            path.write_text(
                "hsscan left both prisms at their zero. Delete this if they were moved.\n", "utf-8"
            )
    else:
        _marker(data_dir).unlink(missing_ok=True)


@contextmanager
def away_from_zero(motors: Motors, data_dir: Path) -> Iterator[None]:
    """Take the prisms' place for the zero, if they were left there, and bring them back afterwards."""
    if not is_parked(data_dir):
        raise DeviceError(
            "The rig has no home switches, and the prisms' zero is not known. Set it with `hsscan jog`."
        )
    motors.home()
    set_parked(data_dir, False)
    try:
        yield
    finally:
        with suppress(DeviceError):  # the zero is then lost, and the next start says so
            if isinstance(motors, StreamingMotors) and motors.streaming():
                motors.abort()
            first, second = motors.position()
            motors.move_to((360 * round(first / 360), 360 * round(second / 360)))
            motors.position()
            set_parked(data_dir, True)
