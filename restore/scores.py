"""The paper's three scores of an estimate against a long exposure, for cubes that may have gaps."""

from collections.abc import Mapping, Sequence

import numpy as np

from hscube import metrics
from hscube.cube import Array
from restore.decomposition import nearest_filled

_SSIM_BANDS = 64  # SSIM uses at most this many, evenly spread: all of a FLAME's would take seconds
_SSIM_WINDOW = 7
_COLUMNS = {"psnr_db": ("PSNR, dB", ".2f"), "ssim": ("SSIM", ".4f"), "nsad": ("NSAD", ".2%")}

Scores = dict[str, float | None]


def scores(estimate: Array, reference: Array) -> Scores:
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


def mean_scores(results: Sequence[Scores]) -> Scores:
    """Average each score over the scenes that have it."""
    columns = {name: [value for each in results if (value := each[name]) is not None] for name in results[0]}
    return {name: float(np.mean(values)) if values else None for name, values in columns.items()}


def score_table(rows: Mapping[str, Scores], notes: Mapping[str, Mapping[str, str]] | None = None) -> str:
    """Return a Markdown table, aligned so that it reads well in a terminal. `notes` are further columns."""
    columns = [["", *rows]]
    for key, (title, style) in _COLUMNS.items():
        columns.append(
            [title, *("-" if row[key] is None else format(row[key], style) for row in rows.values())]
        )
    columns += [[title, *(note.get(name, "") for name in rows)] for title, note in (notes or {}).items()]
    widths = [max(map(len, column)) for column in columns]
    lines = [list(map(str.ljust, line, widths, strict=True)) for line in zip(*columns, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _ssim(estimate: Array, reference: Array, known: Array) -> float | None:
    rows, cols = (np.flatnonzero(known.any(axis=(axis, 2))) for axis in (1, 0))
    if min(rows.size, cols.size) < _SSIM_WINDOW:
        return None
    part = np.ix_(rows, cols, np.arange(0, known.shape[2], -(-known.shape[2] // _SSIM_BANDS)))
    masks = np.moveaxis(known[part], 2, 0)
    pair = (
        np.dstack(list(map(nearest_filled, np.moveaxis(cube[part], 2, 0), masks, strict=True)))
        for cube in (estimate, reference)
    )
    return round(metrics.ssim(next(pair), next(pair)), 4)
