"""A line-scan camera's defects, which are no independent noise: stuck values and column stripes."""

from restore.defects.repair import Repair, repaired

__all__ = ["Repair", "repaired"]
