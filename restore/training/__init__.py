"""Training of the restoration networks.

`fine_tuning` learns from a user's own pairs of exposures, and `shipped` makes the shipped weights from
`simulated_data`. Those two load torch, so import them by name.
"""

from restore.training.pairs import Pair, cleaned, split

__all__ = ["Pair", "cleaned", "fine_tuning", "shipped", "simulated_data", "split"]
