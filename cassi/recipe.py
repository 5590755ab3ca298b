"""The choices behind a design."""

from dataclasses import dataclass

MAX_SHOTS = 10
PERIODS = (8, 32, 40)  # mask periods along the dispersion, for the layouts that can be built


@dataclass(frozen=True)
class Recipe:
    """Defaults are the paper's sizes, where it gives them."""

    shots: int = 3
    noise_std: float = 0.005  # the noise for which `best` optimises its mask, and the sparsity is tuned
    seed: int = 0

    # `random` and `paper`
    layout: str = "per-block"
    sparsity: int | None = 3  # atoms per block when reconstructing; None tunes it on validation data
    atoms: int = 3000
    blocks: int = 6000
    population: int = 200
    generations: int = 200
    rounds: int = 5  # of Algorithm 2, at most
    repeats: int = 10  # of Algorithm 1: gradient steps, then K-SVD
    eta: float = 0.03  # the gradient step, as a share of the largest stable one
    beta: float | None = None  # the gradient step itself, in place of eta

    # `best`
    steps: int = 16_000
    minutes: float = 120  # ends the training sooner, on a slow machine
