"""Batches of simulated scans for the solver's network, made by other processes while it learns."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from restore.denoiser import one_thread
from restore.solver.network import Start
from restore.solver.pixels import Pixels
from restore.solver.problem import Problem
from restore.solver.sight import Sight, tensor
from restore.training.canopy_scenes import CanopySource
from restore.training.simulated_scans import simulated_scan

_MOST_WORKERS = 15


class Examples(NamedTuple):
    start: Start
    pixels: Pixels
    target: Tensor  # (window, band, row, col): what the components can hold of the truth

    @classmethod
    def one(cls, source: CanopySource, rng: np.random.Generator) -> Examples:
        scan = simulated_scan(source, rng)
        problem = Problem(scan.frames, scan.window)
        mean = problem.mean[:, None, None]
        target = mean + np.tensordot(problem.shapes @ problem.duals.T, scan.truth - mean, 1)
        return cls(Start.of(problem), Pixels.of(problem, *scan.pixels), tensor(target)[None])


def _joined(parts: Sequence[Any]) -> Any:
    first = parts[0]
    if isinstance(first, Tensor):
        return torch.cat(list(parts))
    if isinstance(first, Sight):
        return Sight.joined(parts)
    return type(first)(*map(_joined, zip(*parts, strict=True))) if isinstance(first, tuple) else first


def _moved(part: Any, device: torch.device) -> Any:
    if isinstance(part, Tensor):
        return part.to(device, copy=True)  # what a worker shares holds a file open until it is dropped
    return type(part)(*(_moved(each, device) for each in part)) if isinstance(part, tuple) else part


class _Batches(Dataset[Examples]):
    def __init__(self, source: CanopySource, size: int) -> None:
        self.source, self.size = source, size

    def __getitem__(self, seed: int) -> Examples:
        rng = np.random.default_rng(seed)
        with one_thread():
            batch: Examples = _joined([Examples.one(self.source, rng) for _ in range(self.size)])
        return batch


def batches(source: CanopySource, size: int, seeds: range, device: torch.device) -> Iterator[Examples]:
    """Yield a batch for each seed. A GPU learns faster than one core makes scans, so then several do."""
    workers = 0 if device.type == "cpu" else min((os.cpu_count() or 1) - 1, _MOST_WORKERS)
    for batch in DataLoader(_Batches(source, size), batch_size=None, sampler=seeds, num_workers=workers):
        yield _moved(batch, device)
