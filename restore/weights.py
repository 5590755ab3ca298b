"""Weights on disk: safetensors files, which are checked against the method's network as they load."""

import hashlib
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from hscube.atomic import replacing
from hscube.errors import InputError

MAX_FILE_BYTES = 50_000_000


def shipped_file(method: str) -> Path:
    return Path(__file__).parent / "data" / f"{method}.safetensors"


def checksum(path: Path) -> str:
    """Return the SHA-256 of a weights file, refusing one that is missing or oversized."""
    if not path.is_file():
        raise InputError(f"The weights file {path} does not exist.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is too large for weights: the limit is {MAX_FILE_BYTES / 1e6:g} MB.")
    return hashlib.sha256(path.read_bytes()).hexdigest()


def save_weights(model: nn.Module, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        save_file({name: each.cpu().contiguous() for name, each in model.state_dict().items()}, partial)
        partial.chmod(0o644)  # safetensors makes it private, and the daemon may run as another user


def load_weights(model: nn.Module, path: Path, method: str) -> None:
    """Fill `model` from `path`, refusing a damaged file or another method's weights."""
    try:
        state = load_file(path)
        model.load_state_dict(state)
    except (SafetensorError, RuntimeError) as error:
        raise InputError(
            f"{path} does not hold weights for the method {method}. Make them with `hsscan train rig`."
        ) from error
    if not all(each.isfinite().all() for each in state.values()):
        raise InputError(f"{path} is damaged: some of its weights are not numbers.")
