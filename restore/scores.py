"""The paper's three scores of an estimate against a long exposure, for cubes that may have gaps."""

import numpy as np

from hscube import metrics
from hscube.cube import Array
from restore.gaps import nearest_filled

_SSIM_BANDS = 64  # evenly spread; all of a FLAME's would take seconds and tell no more
_SSIM_WINDOW = 7


def scores(estimate: Array, reference: Array) -> dict[str, float | None]:
    """Return `psnr_db`, `ssim` and `nsad` (a fraction) over the values that both have.

    A score is None where nothing can be compared; SSIM needs 7 x 7 pixels.
    """
    known = np.isfinite(estimate) & np.isfinite(reference)
    bands = np.flatnonzero(known.any(axis=(0, 1)))
    if not bands.size:
        return {"psnr_db": None, "ssim": None, "nsad": None}
    if bands.size < known.shape[2]:
        estimate, reference, known = estimate[..., bands], reference[..., bands], known[..., bands]
    return {
        "psnr_db": round(metrics.psnr(estimate, reference), 2),
        "ssim": _ssim(estimate, reference, known),
        "nsad": round(metrics.nsad(estimate, reference), 5) if reference[known].any() else None,
    }


def _ssim(estimate: Array, reference: Array, known: Array) -> float | None:
    rows, cols = (np.flatnonzero(known.any(axis=(axis, 2))) for axis in (1, 0))
    if min(rows.size, cols.size) < _SSIM_WINDOW:
        return None
    part = np.ix_(rows, cols, np.arange(0, known.shape[2], -(-known.shape[2] // _SSIM_BANDS)))
    masks = np.moveaxis(known[part], 2, 0)
    pair = (
        np.dstack(list(map(nearest_filled, np.moveaxis(cube[part], 2, 0), masks)))
        for cube in (estimate, reference)
    )
    return round(metrics.ssim(next(pair), next(pair)), 4)
