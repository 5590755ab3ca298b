"""The learned design: a mask that can be built, the linear estimator, and a `network` that refines it.

`training` makes one, from the crops of `augmentation`. Only training needs those two modules.
"""

from cassi.best.learned_design import LearnedDesign

__all__ = ["LearnedDesign", "training"]
