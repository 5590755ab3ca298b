"""One owner for a data folder, and one for a rig."""

import hashlib
from contextlib import AbstractContextManager
from pathlib import Path

import platformdirs

from hscube.errors import InputError
from scanner.devices import RigOptions
from scanner.store import locking


def own_data(data_dir: Path) -> AbstractContextManager[None]:
    refusal = f"Another hsscan daemon is using {data_dir}. Stop it, or choose another --data-dir."
    return locking(data_dir / "daemon.lock", InputError(refusal))


def own_rig(options: RigOptions) -> AbstractContextManager[None]:
    """Hold the rig even while its devices are unplugged or being reopened."""
    if options.simulate:
        path, rig = options.data_dir / "simulator.lock", f"the simulated rig of {options.data_dir}"
    else:
        port = options.config.motors.port
        name = f"{hashlib.sha256(port.encode()).hexdigest()[:16]}.lock"
        path, rig = platformdirs.user_cache_path("hsscan") / name, f"the rig on {port}"
    return locking(path, InputError(f"Another hsscan is driving {rig}. Stop it, or use its page."))
