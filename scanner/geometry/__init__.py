"""Risley optics, grids and paths."""

from scanner.geometry.beam import beam_width_deg
from scanner.geometry.grid import WIDEST_GAP, Grid, grid_for, lattice
from scanner.geometry.motion import REFERENCE_LIMITS, MotionLimits, Timeline
from scanner.geometry.path import RUN_UP_S, Stretch, SweepPath, SweepPlanner, stop_angles, stretches
from scanner.geometry.plan import CALM_REVISIT_S, Plan, finest_sweep_deg, plan_scan
from scanner.geometry.risley import DESIGN_NM, Risley, nearest_turn
from scanner.geometry.ties import TieLines, as_stretch, transposed

__all__ = [
    "CALM_REVISIT_S",
    "DESIGN_NM",
    "REFERENCE_LIMITS",
    "RUN_UP_S",
    "WIDEST_GAP",
    "Grid",
    "MotionLimits",
    "Plan",
    "Risley",
    "Stretch",
    "SweepPath",
    "SweepPlanner",
    "TieLines",
    "Timeline",
    "as_stretch",
    "beam_width_deg",
    "finest_sweep_deg",
    "grid_for",
    "lattice",
    "nearest_turn",
    "plan_scan",
    "stop_angles",
    "stretches",
    "transposed",
]
