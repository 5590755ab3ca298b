"""The experiment of Cheplanov et al. (2024): three networks, four losses and three weight decays.

`experiment` trains the `networks` on scans or on a simulated `dataset`, and `report` writes the results.
Import those modules by name: they load torch or scipy, which `hsscan --help` must not.
"""

from restore.paper.choices import LOSSES, NETWORKS, WEIGHT_DECAYS, Run

__all__ = ["LOSSES", "NETWORKS", "WEIGHT_DECAYS", "Run", "dataset", "experiment", "networks", "report"]
