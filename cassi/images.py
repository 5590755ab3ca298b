"""Masks and snapshots as files."""

import zipfile
from pathlib import Path

import h5py
import numpy as np
import tifffile
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from scipy import io

from hscube.atomic import replacing
from hscube.cube import Array
from hscube.errors import InputError
from hscube.formats.stored_numbers import full_scale

MAX_BYTES = 500_000_000
_UM_PER_INCH = 25_400


def write_mask(path: Path, mask: Array, pitch_um: float) -> None:
    """Write a binary mask as a PNG of one pixel a cell, white where open, with its pitch inside."""
    notes = PngInfo()
    notes.add_text(
        "Description", f"Coded aperture. White is open. Pitch {pitch_um:g} um. Dispersion to the right."
    )
    with replacing(path) as partial:
        Image.fromarray(mask > 0).save(partial, "PNG", pnginfo=notes, dpi=(_UM_PER_INCH / pitch_um,) * 2)


def archive_arrays(path: Path) -> dict[str, Array]:
    """Return the arrays of an .npz file. Nothing is unpickled."""
    with zipfile.ZipFile(path) as archive:
        _limit(sum(member.file_size for member in archive.infolist()))
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def read_image(path: Path, name: str) -> Array:
    """Return a file's only image, or the one called `name`, as float32. Unsigned full scale is 1."""
    try:
        arrays = _arrays(path)
    except Exception as error:  # each library raises its own types for a damaged file
        raise InputError(
            f"Cannot read {path} as a .mat, .npz, .npy, .tif or .png image ({error})."
        ) from error
    images = {
        key: array
        for key, array in arrays.items()
        if isinstance(array, np.ndarray) and array.dtype.kind in "biuf" and array.squeeze().ndim >= 2
    }
    if name not in images and len(images) != 1:
        raise InputError(f"{path} holds {len(images)} images. It needs only one, or one named `{name}`.")
    image = images[name if name in images else next(iter(images))]
    if not np.isfinite(image).all():
        raise InputError(f"{path} holds values that are not finite numbers.")
    return np.ascontiguousarray(image, np.float32) / np.float32(full_scale(image.dtype))


def _arrays(path: Path) -> dict[str, Array]:
    _limit(path.stat().st_size)
    match path.suffix.lower():
        case ".npz":
            return archive_arrays(path)
        case ".npy":
            return {"": np.load(path, allow_pickle=False)}
        case ".mat" if h5py.is_hdf5(path):  # version 7.3, whose axes HDF5 shows reversed
            with h5py.File(path, "r") as file:
                datasets = {key: item for key, item in file.items() if isinstance(item, h5py.Dataset)}
                _limit(sum(item.nbytes for item in datasets.values()))
                return {key: np.transpose(item[()]) for key, item in datasets.items()}
        case ".mat":
            _limit(sum(8 * np.prod(shape, dtype=float) for _, shape, _ in io.whosmat(path)))
            return dict(io.loadmat(path))
        case ".tif" | ".tiff":
            with tifffile.TiffFile(path) as tiff:
                _limit(tiff.series[0].nbytes)
                return {"": tiff.asarray()}
    with Image.open(path, formats=["PNG"]) as image:
        pixels = np.asarray(image.convert("RGB") if image.mode in ("P", "LA", "RGBA") else image)
    is_grey = pixels.ndim == 3 and (pixels == pixels[..., :1]).all()  # as paint programs save it
    return {"": pixels[..., 0] if is_grey else pixels}


def _limit(size: float) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"it unpacks to over {MAX_BYTES:,} bytes")
