"""A method with its weights loaded. It works in overlapping tiles, which bounds the working memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import nn

from hscube.cube import Array
from restore import hs_dncnn, subspace
from restore.component_net import ComponentNet
from restore.methods import DEFAULT_METHOD, method_named
from restore.weights import checksum, load_weights, shipped_file

NETWORKS: dict[str, type[nn.Module]] = {DEFAULT_METHOD: ComponentNet, "hs-dncnn": hs_dncnn.SharedHsDnCnn}
_RESTORERS = {DEFAULT_METHOD: subspace.restore_tile, "hs-dncnn": hs_dncnn.restore_tile}

_TILE_SIDE, _TILE_MARGIN = 90, 3  # pixels
# One sigma of each value. A function gives it for a box of pixels, which saves the memory of a whole map.
NoiseMap = Array | Callable[[tuple[slice, ...]], Array] | None


def _noise_in(noise_std: NoiseMap, box: tuple[slice, ...]) -> Array | None:
    if noise_std is None:
        return None
    return noise_std(box) if callable(noise_std) else noise_std[box]


@contextmanager
def one_thread() -> Iterator[None]:
    """Use one thread. The operations are small, so on a busy laptop extra threads mostly wait."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_num_threads(threads)


@dataclass(frozen=True)
class Denoiser:
    method: str
    model: nn.Module
    weights_sha256: str = ""

    @torch.inference_mode()
    @one_thread()
    def __call__(
        self, values: Array, nm: Array, noise_std: NoiseMap, with_sigma: bool = False
    ) -> list[Array]:
        """Return float32 `values` (row, col, band) restored, then their sigma if wanted. Gaps stay NaN."""
        measured = np.array([np.isfinite(row).any(axis=1) for row in values])
        layout = list(tiles(measured))
        if len(layout) == 1 and measured[layout[0].read].size == measured.size:
            return list(self._tile(values, nm, _noise_in(noise_std, layout[0].read))[: 1 + with_sigma])
        results = [np.empty_like(values) for _ in range(1 + with_sigma)]
        for whole in results:
            whole[~measured] = np.nan
        for read, written, inner in layout:
            parts = self._tile(np.ascontiguousarray(values[read]), nm, _noise_in(noise_std, read))
            for whole, part in zip(results, parts, strict=False):
                whole[written] = part[inner]
            del parts, part  # or two tiles would be in memory at once
        return results

    def _tile(self, values: Array, nm: Array, noise_std: Array | None) -> tuple[Array, Array]:
        restored, sigma = _RESTORERS[self.method](self.model, values, nm, noise_std)
        if not (known := np.isfinite(values)).all():
            restored[~known] = sigma[~known] = np.nan
        return restored, sigma


def load_denoiser(method: str | None = None, weights: Path | str | None = None) -> Denoiser:
    """Return a method with the shipped weights, or with those in a file."""
    method = method_named(method)
    path = shipped_file(method) if weights is None else Path(weights)
    return _loaded(method, path, checksum(path))


@lru_cache(maxsize=4)
def _loaded(method: str, path: Path, sha256: str) -> Denoiser:
    """The checksum is part of the key, so a long-lived worker sees a file that has been replaced."""
    model = NETWORKS[method]()
    load_weights(model, path, method)
    return Denoiser(method, model.eval(), sha256)


class Tile(NamedTuple):
    """The pixels to read, the pixels to write, and where those lie among the ones read."""

    read: tuple[slice, ...]
    written: tuple[slice, ...]
    inner: tuple[slice, ...]


def tiles(measured: Array) -> Iterator[Tile]:
    """Cover the measured pixels of a (row, col) mask."""
    if not measured.any():
        return
    rows, cols = (np.flatnonzero(measured.any(axis=axis)) for axis in (1, 0))
    shorter = min(np.ptp(rows), np.ptp(cols)) + 1
    side = int(np.clip(_TILE_SIDE**2 / shorter, _TILE_SIDE, 3 * _TILE_SIDE))  # longer, in a narrow strip
    for spans in product(*(_spans(int(each[0]), int(each[-1]) + 1, side) for each in (rows, cols))):
        tile = Tile(*zip(*spans, strict=True))
        if measured[tile.written].any():
            yield tile


def _spans(first: int, last: int, side: int) -> Iterator[tuple[slice, slice, slice]]:
    edges = np.linspace(first, last, -(-(last - first) // side) + 1).astype(int).tolist()
    for start, stop in pairwise(edges):
        outer = max(first, start - _TILE_MARGIN)
        read = slice(outer, min(last, stop + _TILE_MARGIN))
        yield read, slice(start, stop), slice(start - outer, stop - outer)
