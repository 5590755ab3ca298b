"""The paper's choices by name. This loads nothing heavy, so the command line can list them."""

from typing import NamedTuple

NETWORKS = ("hs-dncnn", "hs-dae", "hs-lambda")
LOSSES = ("l1", "l2", "l1+kl", "l2+kl")
WEIGHT_DECAYS = (5e-4, 1e-4, 5e-5)
RANGE_NM = (404.0, 701.1)
GRID = (30, 40)


class Run(NamedTuple):
    network: str
    loss: str
    weight_decay: float

    def __str__(self) -> str:
        return f"{self.network} {self.loss} {self.weight_decay:g}"
