"""Masks and snapshots as files."""

import zipfile
from pathlib import Path

import h5py
import numpy as np
import tifffile
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from hscube.atomic import replacing
from hscube.cube import Array
from hscube.errors import InputError
from hscube.formats import matlab, npz
from hscube.formats.variables import Variables
from hscube.scale import full_scale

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
        image = _image(path, name)
    except InputError, MemoryError:
        raise
    except Exception as error:  # each library raises its own types for a damaged file
        raise InputError(
            f"Cannot read {path} as a .mat, .npz, .npy, .tif or .png image ({error})."
        ) from error
    if image.dtype.kind not in "biuf" or image.squeeze().ndim < 2:
        raise InputError(f"{path} holds no image of real numbers.")
    if not np.isfinite(image).all():
        raise InputError(f"{path} holds values that are not finite numbers.")
    return np.ascontiguousarray(image, np.float32) / np.float32(full_scale(image.dtype))


def _image(path: Path, name: str) -> Array:
    _limit(path.stat().st_size)
    match path.suffix.lower():
        case ".npz":
            return _chosen(npz.declared_variables(path), name, path)
        case ".npy":
            return np.asarray(
                np.load(path, mmap_mode="r", allow_pickle=False)
            )  # a header may promise anything
        case ".mat" if h5py.is_hdf5(path):
            with h5py.File(path, "r") as file:
                return _chosen(matlab.variables_of_version_7_3(file), name, path)
        case ".mat":
            return _chosen(matlab.declared_variables(path), name, path)
        case ".tif" | ".tiff":
            with tifffile.TiffFile(path) as tiff:
                pages = [each for each in tiff.series if each.shape == tiff.series[0].shape]
                _limit(sum(each.nbytes for each in pages))
                return np.stack([each.asarray() for each in pages]) if pages[1:] else tiff.asarray()
    with Image.open(path, formats=["PNG"]) as image:
        pixels = np.asarray(image.convert("RGB") if image.mode in ("P", "LA", "RGBA") else image)
    is_grey = pixels.ndim == 3 and (pixels == pixels[..., :1]).all()  # as paint programs save it
    return pixels[..., 0] if is_grey else pixels


def _chosen(variables: Variables, name: str, path: Path) -> Array:
    images = {
        key: each for key, each in variables.items() if each.is_real and sum(n > 1 for n in each.shape) >= 2
    }
    if name not in images and len(images) != 1:
        raise InputError(f"{path} holds {len(images)} images. It needs only one, or one named `{name}`.")
    image = images[name if name in images else next(iter(images))]
    _limit(image.size * max(image.dtype.itemsize, 4))
    return image.load()


def _limit(size: float) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"it unpacks to over {MAX_BYTES:,} bytes")
