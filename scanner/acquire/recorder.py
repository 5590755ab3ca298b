"""Stamp one segment's frames with their times and directions, and hand them to raw.h5."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from hscube.cube import Array
from scanner.acquire.coverage import Coverage
from scanner.acquire.probe import Probe, Reading
from scanner.store import (
    RECORD,
    Event,
    EventName,
    FrameKind,
    RawScan,
    RawWriter,
    ScanFolder,
    StoredWhite,
    frame_cols,
)

_LATEST_KEPT = 32
_TICK_S = 1e-6  # keeps the frames' times increasing


class Recorder:
    def __init__(self, folder: ScanFolder, probe: Probe, started_s: float) -> None:
        """`started_s` is when this segment's share of `duration_s` began, on the rig's clock."""
        raw, clock = folder.raw(), probe.rig.clock
        self._folder, self._probe, self._clock = folder, probe, clock
        self.header, self.coverage = raw.header, Coverage(raw)
        self.segment = raw.segments
        self._last_time_s = float(raw.records["time_s"].max(initial=0))
        downtime_s = max(clock.utc() - raw.scene["utc_s"][-1], 0) if len(raw.scene) else 0
        self._time_origin_s = started_s - self._last_time_s - downtime_s
        self._elapsed_origin_s = started_s - raw.duration_s
        self._utc_origin_s = clock.utc() - clock.now()  # fixed, since the wall clock may jump
        self.latest: deque[Reading] = deque(maxlen=_LATEST_KEPT)  # of the scene
        del raw  # it maps raw.h5, which Windows cannot then replace by a file that takes more frames
        self._writer = RawWriter(folder.raw_file)

    @property
    def pixels_on_disk(self) -> int:
        return self._writer.pixels_on_disk

    def _records(self, readings: list[Reading], kind: FrameKind) -> Array:
        records = np.zeros(len(readings), RECORD)
        _, exposures_ms, middles_s, angles_deg, turns_deg = zip(*readings, strict=True)
        records["exposure_ms"], records["angles_deg"], records["turn_deg"] = (
            exposures_ms,
            angles_deg,
            turns_deg,
        )
        ticks_s = _TICK_S * np.arange(1, len(readings) + 1)
        times_s = np.maximum(np.array(middles_s) - self._time_origin_s - ticks_s, self._last_time_s)
        records["time_s"] = np.maximum.accumulate(times_s) + ticks_s
        records["utc_s"] = np.array(middles_s) + self._utc_origin_s
        records["direction_deg"] = self._probe.risley.direction(records["angles_deg"])
        records["elapsed_s"] = self._clock.now() - self._elapsed_origin_s
        records["segment"], records["kind"] = self.segment, kind
        self._last_time_s = float(records["time_s"][-1])
        return records

    def add_cell(self, row: int, col: int, readings: list[Reading]) -> None:
        """Store frames taken at rest on a cell. They are extra frames if the cell is done already."""
        records, counts = self._records(readings, FrameKind.EXTRA), _counts(readings)
        records["row"], records["col"], records["on_cell"] = row, col, 1
        # In a sweep every frame gets a slot: after a crash, a later frame may fill this cell of `counts`.
        if self._writer.done[row, col] or self.header.mode == "sweep":
            self._writer.add_frames(records, counts)
            self._writer.fill_cell(row, col, counts)
        else:
            self._writer.add_pixel(records, counts)
        self.coverage.add(records)
        self.latest.append(readings[0])

    def add_swept(self, row: int, readings: list[Reading]) -> None:
        """Store a row's next frames, and give each cell that they complete its nearest frame."""
        grid, records = self.header.grid, self._records(readings, FrameKind.EXTRA)
        records["row"], records["col"] = row, np.round(frame_cols(records, grid))
        self._writer.add_frames(records, _counts(readings))
        self.coverage.add(records)
        nearby = [*list(self.latest)[-1:], *readings]
        cells = np.flatnonzero(self.coverage.measured[row] & grid.reachable[row] & ~self._writer.done[row])
        if cells.size:
            seen_deg = self._probe.risley.direction([reading.angles_deg for reading in nearby])
            misses = np.hypot(grid.col_at(seen_deg[:, 0]) - cells[:, None], grid.row_at(seen_deg[:, 1]) - row)
            for col, miss in zip(cells.tolist(), misses, strict=True):
                if miss.min() <= 1:
                    self._writer.fill_cell(row, col, nearby[miss.argmin()].counts[None])
        self.latest.extend(readings)

    def add_ties(self, col: int, readings: list[Reading], at_row: int | None = None) -> None:
        """Store frames of the tie line in this column: swept ones, or those at rest on one row."""
        records = self._records(readings, FrameKind.TIE)
        nearest_rows = np.round(self.header.grid.row_at(records["direction_deg"][:, 1]))
        records["row"] = nearest_rows if at_row is None else at_row
        records["col"], records["on_cell"] = col, at_row is not None
        self._writer.add_frames(records, _counts(readings))

    @contextmanager
    def homing(self) -> Iterator[None]:
        """Leave the time of this out of `duration_s`."""
        started_s = self._clock.now()
        yield
        self._elapsed_origin_s += self._clock.now() - started_s

    @property
    def missing(self) -> Array:
        return np.asarray(self.header.grid.reachable & ~(self.coverage.measured & self._writer.done))

    @property
    def untrusted(self) -> Array:
        return np.asarray(self.header.grid.reachable & ~self.coverage.trusted)

    def add_whites(self, readings: list[Reading], steady: bool, utc_s: float | None = None) -> None:
        records = self._records(readings, FrameKind.WHITE)
        records["steady"] = steady
        if utc_s is not None:
            records["utc_s"] = utc_s
        self._writer.add_frames(records, _counts(readings))
        self.coverage.judge(steady)

    def add_stored_white(self, white: StoredWhite, steady: bool) -> None:
        self.add_whites(stored_readings(self._probe, white), steady, white.summary.taken_at.timestamp())
        self.log(EventName.STORED_WHITE_USED, values=(white.summary.age_s(self._clock.utc()),))

    def log(self, name: EventName, text: str = "", values: tuple[float, ...] = ()) -> None:
        self._writer.log(Event(segment=self.segment, name=name, text=text, values=values))

    def snapshot(self) -> RawScan:
        """Let go of it before the next frame: Windows cannot make raw.h5 larger while it is mapped."""
        self._writer.flush()
        return self._folder.raw()

    def close(self) -> None:
        self._writer.close(self._clock.now() - self._elapsed_origin_s)


def stored_readings(probe: Probe, white: StoredWhite) -> list[Reading]:
    first, second = probe.risley.angles(white.summary.direction_deg).tolist()
    now_s = probe.rig.clock.now()
    return [Reading(counts, white.summary.exposure_ms, now_s, (first, second)) for counts in white.counts]


def _counts(readings: list[Reading]) -> Array:
    return np.array([reading.counts for reading in readings])
