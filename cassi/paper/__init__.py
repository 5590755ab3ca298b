"""The mask and dictionary optimisation of Tao, Zhu, Sun, Wu and Zheng (2020), doi:10.1364/OE.396260.

`algorithms` makes a `SparseDesign` by the paper's procedures, and `tables` redraws its results.
"""

from cassi.paper.sparse_design import SparseDesign

__all__ = ["SparseDesign", "algorithms", "tables"]
