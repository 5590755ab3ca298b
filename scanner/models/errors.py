"""The errors that callers tell apart, and the words for a disk that fails."""

import errno

from hscube.errors import HsscanError, InputError


class NotFound(InputError):
    """There is no such scan, white or file."""


class Conflict(InputError):
    """The state of a scan does not allow this."""


class QueueFull(InputError):
    """Too much work is waiting already."""


class DiskFull(InputError):
    """The work would not fit on the disk."""


class RestorationFailed(HsscanError):
    """The denoiser could not run. The scan has its measured cube and its verdict all the same."""


def disk_advice(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full. Free some space."
    return f"The disk refused a read or a write ({error}). Check that it has room and is writable."
