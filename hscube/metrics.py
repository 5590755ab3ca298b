"""Quality measures between an estimate and a reference, both (row, col, band)."""

import numpy as np

from hscube.cube import Array


def psnr_by_band(estimate: Array, reference: Array) -> Array:
    """Return each band's PSNR in dB for a peak of 1, leaving out NaN."""
    return decibels(np.nanmean((estimate - reference) ** 2, axis=(0, 1)))


def decibels(mean_squared_error: Array) -> Array:
    """Return the PSNR for a peak of 1. With no error at all it is 200 dB."""
    return np.asarray(-10 * np.log10(mean_squared_error + 1e-20))


def psnr(estimate: Array, reference: Array) -> float:
    """Return the mean over bands of the PSNR, as Cheplanov et al. (2024) do."""
    return float(np.nanmean(psnr_by_band(estimate, reference)))


def ssim(estimate: Array, reference: Array, data_range: float = 1.0) -> float:
    """Return the mean over bands of the SSIM in a 7 x 7 window. Needs finite values and 7 x 7 pixels."""
    from skimage.metrics import structural_similarity

    return float(structural_similarity(estimate, reference, data_range=data_range, channel_axis=2))


def nsad(estimate: Array, reference: Array) -> float:
    """Return sum |error| / sum |reference| as a fraction, over values that both have. Any shape."""
    error = np.abs(estimate - reference)
    known = np.isfinite(error)
    return float(error[known].sum() / np.abs(reference[known]).sum())


def spectral_angles_deg(estimate: Array, reference: Array) -> Array:
    """Return the angle between each two spectra of (pixel, band), and NaN where one is zero."""
    lengths = np.linalg.norm(estimate, axis=1) * np.linalg.norm(reference, axis=1)
    cosines = np.einsum("pb,pb->p", estimate, reference) / np.where(lengths > 0, lengths, np.nan)
    return np.asarray(np.degrees(np.arccos(np.clip(cosines, -1, 1))))
