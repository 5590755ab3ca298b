"""Reconstruction by sparse coding over a dictionary of blocks."""

from dataclasses import dataclass, replace

import numpy as np

from cassi.aperture import BLOCK
from cassi.blocks import block_matrices, from_blocks, sense, snapshot_blocks, to_blocks
from cassi.cubes import pad_to
from cassi.design import Design
from cassi.paper.omp import omp
from hscube.cube import Array

SPARSITIES = (3, 6, 12, 20, 30, 45, 70, 100)  # the candidates for `tuned`


@dataclass(frozen=True, kw_only=True)
class SparseDesign(Design):
    dictionary: Array  # (voxel, atom)
    sparsity: int

    def tuned(self, blocks: Array, noise_std: float) -> SparseDesign:
        """Return this design at the sparsity that best reconstructs `blocks` (block, 8, 8, band)."""
        mosaic = np.hstack(list(blocks))
        measured = self.capture(mosaic, noise_std)
        designs = [replace(self, sparsity=sparsity) for sparsity in SPARSITIES]
        return min(designs, key=lambda each: np.square(each.reconstruct(measured, noise_std) - mosaic).sum())

    def summary(self) -> str:
        return f"{super().summary()}, sparsity {self.sparsity}"

    def _solve(self, measured: Array, noise_std: float) -> Array:
        if self._has_isolated_blocks:
            return self._decode(measured)
        if self.camera.system == "single":
            return self._decode_frame(measured, noise_std)
        _, rows, cols, _ = measured.shape
        if rows % BLOCK or cols % BLOCK:
            measured, _ = self._padded(measured, super()._solve(measured, noise_std), BLOCK, BLOCK)
        return self._decode(measured)[:rows, :cols]

    def _decode(self, measured: Array) -> Array:
        seen = snapshot_blocks(self.camera, measured)
        blocks = np.empty((*seen.shape[:2], len(self.dictionary)), np.float32)
        phases = block_matrices(self.camera, self.aperture)
        for phase, matrices in enumerate(phases[: seen.shape[1]]):
            signals = seen[:, phase :: len(phases)]
            # The sensed atoms are so alike that float32 rounding would spoil a pursuit of many atoms.
            atoms = sense(matrices, self.dictionary).astype(np.float64)
            codes = omp(atoms, signals.reshape(-1, signals.shape[2]), self.sparsity).astype(np.float32)
            blocks[:, phase :: len(phases)] = (codes @ self.dictionary.T).reshape(*signals.shape[:2], -1)
        return from_blocks(blocks)

    def _decode_frame(self, measured: Array, noise_std: float) -> Array:
        """Blocks overlap on a real detector, so code the linear estimate, then correct it to fit g."""
        cube = super()._solve(measured, noise_std)
        rows, cols, _ = cube.shape
        blocks = to_blocks(pad_to(cube, BLOCK, BLOCK))
        codes = omp(self.dictionary, blocks.reshape(-1, blocks.shape[2]), self.sparsity)
        cube = from_blocks((codes @ self.dictionary.T).reshape(blocks.shape))[:rows, :cols]
        return cube + super()._solve(measured - self.camera.forward(self.code(rows, cols), cube), noise_std)
