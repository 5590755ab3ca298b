"""Reconstruct a real single-disperser snapshot through its measured mask, with no training."""

import numpy as np
from scipy.fft import dct
from tqdm import tqdm

from cassi.camera import MAX_STEP, Camera, sensor_response
from hscube.cube import Array
from hscube.errors import InputError

MAX_VOXELS = 150_000_000  # over all shots; the work needs about 20 bytes for each
_FIRST_SMOOTHING = 1.0
_DUAL_STEPS = 4
_MOMENTUM = 0.95
_DAMPING = 0.03  # keeps nearly unlit detector pixels from amplifying their noise


def reconstruct_snapshot(
    measured: Array,
    mask: Array,
    wavelengths_nm: Array,
    sensor: str = "mono",
    leftward: bool = False,
    iterations: int = 70,
    smoothing: float = 0.05,
) -> Array:
    """Return the cube (row, col, band) behind `measured`: (row, col), with shots before and colours after.

    `mask` is (row, col) or (shot, row, col), and the dispersion step follows from the two widths.
    This is GAP-TV (Yuan, 2016) with momentum and a stronger denoiser: each step is
    f <- denoise(f + H^T (H H^T)^-1 (g - H f)). The denoiser keeps the spectra's smoothest cosines, and
    lowers their total variation with edges shared by the bands. Its weight falls from 1 to `smoothing`.
    """
    camera, mask, measured = _camera_for(measured, mask, wavelengths_nm, sensor)
    columns = slice(None, None, -1 if leftward else 1)
    code, measured = camera.code(mask[:, :, columns], mask.shape[2]), measured[:, :, columns]
    # H H^T is diagonal for one mono shot. Otherwise its row sums bound it, which keeps the steps stable.
    gram = camera.forward(code, camera.adjoint(code, np.ones_like(measured)))
    gram += _DAMPING * gram.mean()
    cube = camera.adjoint(code, measured / gram)
    brightness = float(np.percentile(np.abs(cube).mean(axis=2), 99.5))
    if not brightness:
        raise InputError("The snapshot is black wherever the mask is open.")
    cosines = dct(np.eye(camera.bands, dtype=np.float32), axis=0, norm="ortho")[: max(camera.bands // 3, 6)]
    weights = brightness * np.geomspace(_FIRST_SMOOTHING, smoothing, iterations, dtype=np.float32)
    previous = cube
    for done, weight in enumerate(tqdm(weights, desc="reconstructing", disable=None)):
        ahead = cube - previous
        ahead *= min(done / (done + 3), _MOMENTUM)
        ahead += cube
        ahead += camera.adjoint(code, (measured - camera.forward(code, ahead)) / gram)
        planes = _total_variation(np.tensordot(cosines / weight, ahead, axes=(1, 2)))
        previous, cube = cube, np.tensordot(planes, cosines * weight, axes=(0, 0))
        np.maximum(cube, 0, out=cube)
    return cube[:, columns]


def _total_variation(noisy: Array) -> Array:
    """Denoise (plane, row, col) at a weight of 1, with edges shared by the planes, by dual projection."""
    dual, smooth = np.zeros((2, *noisy.shape), np.float32), noisy
    down, across = dual
    for _ in range(_DUAL_STEPS):
        down[:, :-1] += 0.24 * np.diff(smooth, axis=1)  # stable below a quarter
        across[:, :, :-1] += 0.24 * np.diff(smooth, axis=2)
        dual /= np.sqrt(np.einsum("dkrc,dkrc->rc", dual, dual)).clip(1)
        smooth = noisy + down + across
        smooth[:, 1:] -= down[:, :-1]
        smooth[:, :, 1:] -= across[:, :, :-1]
    return smooth


def _camera_for(
    measured: Array, mask: Array, wavelengths_nm: Array, sensor: str
) -> tuple[Camera, Array, Array]:
    """Infer the camera from the shapes. Return it, the masks (shot, row, col) and the 4-D snapshots."""
    response, bands = sensor_response(sensor, wavelengths_nm), len(wavelengths_nm)
    shots = mask[None] if mask.ndim == 2 else mask
    frames = measured[..., None] if len(response) == 1 and measured.ndim < 4 else measured
    frames = frames[None] if frames.ndim == 3 else frames
    expected = (*shots.shape[:2], len(response))
    if shots.ndim != 3 or frames.ndim != 4 or frames.shape[:2] + frames.shape[3:] != expected:
        raise InputError(
            f"The mask {mask.shape} does not fit the snapshot {measured.shape}: they need the same "
            f"shots and rows, and the response {sensor} has {len(response)} colour(s)."
        )
    step, left_over = divmod(frames.shape[2] - shots.shape[2], max(bands - 1, 1))
    if left_over or not 1 <= step <= MAX_STEP:
        raise InputError(
            f"The mask has {shots.shape[2]} columns and the snapshot {frames.shape[2]}. For {bands} bands "
            f"the snapshot must be wider by 1 to {MAX_STEP} times {bands - 1}. Check --wavelengths."
        )
    if shots.size * bands > MAX_VOXELS:
        raise InputError(
            f"That is {shots.size * bands:,} voxels, and the limit is {MAX_VOXELS:,}. Crop the rows."
        )
    if shots.max() <= 0:
        raise InputError("The mask is closed everywhere.")
    # A measured mask's unit is arbitrary, and its dark frame leaves small negative values.
    transmittance = (shots.clip(0) / shots.max()).astype(np.float32)
    return Camera("single", wavelengths_nm, response, step), transmittance, frames.astype(np.float32)
