"""Lets a long design be resumed: each stage's result is saved under a hash of its inputs."""

import hashlib
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np

from hscube.atomic import replacing
from hscube.cube import Array


class Stages:
    """Runs deterministic functions, or fetches what an earlier run with the same inputs left in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, name: str, *inputs: object) -> Path:
        """Return where the stage with these inputs keeps its state."""
        self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder / f"{name}-{_digest(inputs).hex()[:16]}"

    def run[**Inputs](
        self, stage: Callable[Inputs, Array], *args: Inputs.args, **kwargs: Inputs.kwargs
    ) -> Array:
        path = self.path(stage.__name__, args, sorted(kwargs.items())).with_suffix(".npy")
        if not path.exists():
            result = stage(*args, **kwargs)
            with replacing(path) as partial:
                np.save(partial, result)
        return np.asarray(np.load(path))


def _digest(value: object) -> bytes:
    if isinstance(value, np.ndarray):
        return hashlib.sha256(np.ascontiguousarray(value).data).digest() + _digest(value.shape)
    if is_dataclass(value):
        return _digest([getattr(value, field.name) for field in fields(value)])
    if isinstance(value, list | tuple):
        return hashlib.sha256(b"".join(map(_digest, value))).digest()
    return hashlib.sha256(repr(value).encode()).digest()
