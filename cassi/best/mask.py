"""Choose the mask on which the linear estimator's expected error is least."""

import numpy as np
import torch
from torch import Tensor
from tqdm import trange

from cassi.aperture import Aperture
from cassi.best.network import PERIOD
from cassi.camera import Camera
from cassi.linear import patch_moments, wiener_terms, window
from hscube.cube import Array

_PATCH = 6
_PATCHES_PER_STEP = 2


def optimise_mask(prior: Array, camera: Camera, shots: int, noise_std: float, steps: int, seed: int) -> Array:
    """Return one period (shot, row, col) of a binary mask.

    The error has a closed form, tr R - tr(R H^T (H R H^T + sigma^2 I)^-1 H R), so no scene is simulated.
    A grey mask descends it while a growing push towards 0 or 1 makes it binary.
    """
    rng = np.random.default_rng(seed)
    moments = patch_moments(prior, _PATCH)
    response = torch.from_numpy(camera.response).double()
    cells = torch.tensor(Aperture(np.arange(PERIOD[1])[None, None]).period(camera)[0, 0])
    grey = torch.tensor(rng.uniform(0.2, 0.8, (shots, *PERIOD)), requires_grad=True)
    optimiser = torch.optim.Adam([grey], lr=0.15)
    for step in trange(steps, desc="mask", mininterval=1):
        sensing = torch.einsum("krcl,vl->rckvl", grey[:, :, cells], response).flatten(2, 3)
        corners = rng.integers(PERIOD, size=(_PATCHES_PER_STEP, 2))
        errors = [_expected_error(moments, window(sensing, r, c, _PATCH), noise_std) for r, c in corners]
        optimiser.zero_grad()
        torch.autograd.backward(torch.stack(errors).log().mean())
        optimiser.step()
        with torch.no_grad():
            grey.add_(0.15 * (step / steps) ** 3 * (grey - 0.5)).clamp_(0, 1)
    return np.asarray(grey.detach().numpy() > 0.5, np.uint8)


def _expected_error(moments: Tensor, sensing: Tensor, noise_std: float) -> Tensor:
    gram, cross = wiener_terms(moments, sensing, noise_std)
    explained = torch.linalg.solve(gram, cross @ cross.T).trace()
    return torch.as_tensor(torch.einsum("plpl", moments) - explained)
