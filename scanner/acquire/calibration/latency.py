"""Measure the frames' latency: a wrong one moves an edge along the direction of the sweep."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hscube.cube import Array
from scanner.acquire.calibration.edges import OUT_OF_REACH, level_of
from scanner.acquire.probe import Probe, Reading
from scanner.acquire.recorder import Recorder
from scanner.acquire.setup import create_raw
from scanner.acquire.sweep import Sweeper
from scanner.devices import StreamingMotors
from scanner.geometry import finest_sweep_deg, plan_scan
from scanner.models import Config, NeedsUser, ScanRequest
from scanner.store import PanelPlace, References, ScanFolder

_EXPOSURE_MS, _PITCH_DEG, _COLS = 10.0, 0.1, 12
_CROSSINGS, _MOST_ROWS = 48, 8
_FROM_THE_CORNER_DEG = 0.3  # further than a beam's radius
_UNEVEN = 1.3  # of the spacing of frames across an edge; more is a lost frame
_WORST_SIGMA_MS = 0.5


class Latency(NamedTuple):
    ms: float
    sigma_ms: float


class _Crossing(NamedTuple):
    u_deg: float  # of the edge, as this row saw it
    v_deg: float
    speed_deg_ms: float


def measure_latency(probe: Probe, motors: StreamingMotors, config: Config, place: PanelPlace) -> Latency:
    """Sweep to and fro over the panel's inner upright edge. The probe's latency may be 30 ms wrong."""
    (u_deg, v_deg), (width_deg, height_deg) = place.centre_deg, place.size_deg
    pitch_deg = max(_PITCH_DEG, finest_sweep_deg(config))
    outward = -1 if u_deg > 0 else 1
    edge_deg = u_deg + outward * width_deg / 2
    rows = int(np.clip(height_deg / 4 // pitch_deg, 1, _MOST_ROWS // 2)) * 2
    # The end of the edge that is nearer the axis is the surer to be within reach.
    v_deg -= np.sign(v_deg) * max((height_deg - rows * pitch_deg) / 2 - _FROM_THE_CORNER_DEG, 0)
    corner_deg = np.abs([edge_deg, v_deg]) + np.array([_COLS, rows]) * pitch_deg / 2
    if np.linalg.norm(corner_deg) > probe.risley.usable_reach_deg:
        raise NeedsUser(OUT_OF_REACH)
    passes = _CROSSINGS // rows
    crossings = []
    for shift in np.arange(passes) / passes - 0.5:  # so that the edge falls on every part of a frame
        request = ScanRequest(
            rows=rows,
            cols=_COLS,
            pitch_deg=pitch_deg,
            centre_deg=(edge_deg + shift * pitch_deg, v_deg),
            exposures_ms=[probe.possible_ms(_EXPOSURE_MS)],
            mode="sweep",
        )
        white = probe.look((edge_deg - outward * width_deg / 4, v_deg))
        records, levels = _swept(probe, motors, config, request, white)
        for row in range(rows):
            on_row = np.flatnonzero(records["row"] == row)
            places_deg = records["direction_deg"][on_row, 0]
            outward_order = np.argsort(outward * places_deg)
            on_row = on_row[outward_order]
            crossings.append(_crossing(records[on_row], levels[on_row]))
    error = _timing_error([crossing for crossing in crossings if crossing])
    if not error or error.sigma_ms > _WORST_SIGMA_MS:
        raise NeedsUser(
            f"Sweeps over the panel's edge do not give the frames' timing to {_WORST_SIGMA_MS:g} ms. Close "
            "other programs, see that the panel is well lit, then try again."
        )
    return Latency(probe.pointing.frame_latency_ms + error.ms, error.sigma_ms)


def _swept(
    probe: Probe, motors: StreamingMotors, config: Config, request: ScanRequest, white: Reading
) -> tuple[Array, Array]:
    """Sweep exactly as a scan does, and return the frames' records and levels."""
    pointing = probe.pointing.model_copy(update={"calibrated": True})
    plan = plan_scan(request, config.model_copy(update={"pointing": pointing}), True, motors.limits())
    clock = probe.rig.clock
    # Windows cannot delete a file while it is mapped.
    with tempfile.TemporaryDirectory(prefix="hsscan-", ignore_cleanup_errors=True) as name:
        folder = ScanFolder(Path(name))
        create_raw(folder, plan, probe, white, References(folder.path))
        with closing(Recorder(folder, probe, clock.now())) as recorder:
            sweeper = Sweeper(probe, recorder, motors, config.spectrometer.stale_frames > 0)
            sweeper.measure(plan.grid.reachable, until_s=clock.now() + 60)
        raw = folder.raw()
        frames = [
            white._replace(counts=each, exposure_ms=plan.exposures_ms[0]) for each in raw.counts(raw.scene)
        ]
        return raw.scene, np.array([level_of(probe, frame) for frame in frames])


def _crossing(records: Array, levels: Array) -> _Crossing | None:
    """Return where a row leaves the white, given its frames in order from the panel outward."""
    dark = np.flatnonzero(levels < levels[:1] / 2)
    if not dark.size or dark[0] < 2 or dark[0] + 1 >= len(levels):
        return None
    near = slice(dark[0] - 2, dark[0] + 2)
    frames = records[near]
    u_deg, v_deg = frames["direction_deg"].T
    intervals_s = np.diff(frames["time_s"])
    if np.abs(intervals_s).max() > _UNEVEN * np.abs(intervals_s).min():
        return None
    # The mean of two frames falls in a straight line through half the white, however sharp the edge is.
    # The row's own first frame is the white least changed by clouds.
    pair_levels, pair_u_deg = (np.convolve(each, [0.5, 0.5], "valid") for each in (levels[near], u_deg))
    edge_deg = np.interp(-levels[0] / 2, -pair_levels, pair_u_deg)
    return _Crossing(float(edge_deg), v_deg.mean(), (u_deg[2] - u_deg[1]) / intervals_s[1] / 1000)


def _timing_error(crossings: list[_Crossing]) -> Latency | None:
    """Fit edge = place + tilt x v + error x speed, if enough rows saw it in each direction."""
    u_deg, v_deg, speeds = np.reshape(crossings, (-1, 3)).T
    if min(np.sum(speeds > 0), np.sum(speeds < 0)) < _CROSSINGS / 6:
        return None
    terms = np.column_stack([speeds, v_deg - v_deg.mean(), np.ones_like(speeds)])
    inverse = np.linalg.pinv(terms)
    variance = np.sum((u_deg - terms @ inverse @ u_deg) ** 2) / (len(u_deg) - 3)
    return Latency(float(inverse[0] @ u_deg), float(np.sqrt(variance * inverse[0] @ inverse[0])))
