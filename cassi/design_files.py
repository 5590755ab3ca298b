"""Design files: NumPy archives of plain arrays, so that opening one runs no code."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from cassi.aperture import BLOCK, Aperture
from cassi.best.learned_design import LearnedDesign
from cassi.best.network import PERIOD, Refiner
from cassi.blocks import check_block_size
from cassi.camera import Camera
from cassi.design import Design
from cassi.images import archive_arrays
from cassi.linear import PATCH
from cassi.paper.sparse_design import SparseDesign
from cassi.recipe import MAX_SHOTS, PERIODS
from hscube.atomic import replacing
from hscube.cube import Array
from hscube.errors import InputError

SHIPPED = {name: Path(__file__).parent / "designs" / f"{name}.npz" for name in ("best-1", "best-3")}
_FORMAT = 1
_WEIGHT = "refiner."


def write_design(path: Path, design: Design) -> None:
    camera, aperture = design.camera, design.aperture
    header = {"format": _FORMAT, "system": camera.system, "step": camera.step}
    header["per_block"] = aperture.per_block
    arrays = {"wavelengths_nm": camera.wavelengths_nm, "response": camera.response, "tile": aperture.tile}
    arrays["prior"] = design.prior
    if isinstance(design, SparseDesign):
        header["sparsity"], arrays["dictionary"] = design.sparsity, design.dictionary
    if isinstance(design, LearnedDesign):
        for name, weight in design.refiner.state_dict().items():
            # Store the kernels as float16: they are most of the file, and bfloat16 training is coarser.
            arrays[_WEIGHT + name] = (weight.half() if weight.dim() == 4 else weight).numpy()
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, allow_pickle=False, header=json.dumps(header | {"about": design.about}), **arrays)


def load(path_or_name: Path | str) -> Design:
    """Read a design file, or a shipped design: "best-1" or "best-3"."""
    path = SHIPPED.get(str(path_or_name), Path(path_or_name))
    if not path.is_file():
        raise InputError(f"{path} is neither a design file nor one of {', '.join(SHIPPED)}.")
    try:
        return _assemble(archive_arrays(path))
    except Exception as error:  # zipfile, NumPy, JSON and torch each raise their own types
        reason = str(error).partition("\n")[0]
        raise InputError(f"{path} is damaged, or not from `hsscan cassi design` ({reason}).") from error


def _assemble(arrays: dict[str, Array]) -> Design:
    _require("header" in arrays, "it has no header")
    header = json.loads(arrays.pop("header").item())
    _require(header["format"] == _FORMAT, f"its format is {header['format']}, not {_FORMAT}")
    _require(all(np.isfinite(array).all() for array in arrays.values()), "it holds NaN")
    camera = Camera(header["system"], arrays["wavelengths_nm"], arrays["response"], header["step"])
    aperture, prior = Aperture(arrays["tile"], header["per_block"]), arrays["prior"]
    _require(aperture.tile.any() and aperture.shots <= MAX_SHOTS, "its mask is closed, or has too many shots")
    _require(aperture.tile.shape[1:] in _tile_shapes(camera), "its mask has an unknown period")
    check_block_size(camera, aperture.shots)
    _require(prior.shape == (PATCH, PATCH, camera.bands, camera.bands), "its prior has other bands")
    parts = camera, aperture, prior, dict(header["about"])
    if "dictionary" in arrays:
        _require(len(arrays["dictionary"]) == PATCH**2 * camera.bands, "its dictionary has other bands")
        return SparseDesign(*parts, dictionary=arrays["dictionary"], sparsity=int(header["sparsity"]))
    if weights := _weights(arrays):
        _require(aperture.tile.shape[1:] == PERIOD, "its mask has another period")
        refiner = Refiner(torch.eye(camera.bands))
        refiner.load_state_dict(weights)
        return LearnedDesign(*parts, refiner=refiner)
    return Design(*parts)


def _tile_shapes(camera: Camera) -> list[tuple[int, int]]:
    return [PERIOD, *((BLOCK, width) for width in (camera.mask_width(BLOCK), *PERIODS))]


def _weights(arrays: Mapping[str, Array]) -> dict[str, torch.Tensor]:
    return {
        name.removeprefix(_WEIGHT): torch.from_numpy(arrays[name])
        for name in arrays
        if name.startswith(_WEIGHT)
    }


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
