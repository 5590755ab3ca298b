"""What the daemon knows of a scan. The same record is the API's answer and the scan's `scan.json`."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from scanner.acquire.calibration.records import PointingCheck
from scanner.request import MAX_SIDE, Mode, ScanRequest, Strict

State = Literal["queued", "running", "paused", "restoring", "done", "failed", "cancelled"]
Stop = Literal["paused", "cancelled"]
ReferenceKind = Literal["panel", "target", "hand", "dark"]
WorkerState = Literal["warming", "ready", "busy", "down"]


class Repeat(Strict):
    every_s: float = Field(ge=1, le=86_400, description="From the start of one scan to that of the next.")
    count: int | None = Field(None, ge=1, le=10_000, description="Scans in all. Left out: until cancelled.")


class ScanOrder(ScanRequest):
    """A scan for the queue."""

    repeat: Repeat | None = None

    @property
    def request(self) -> ScanRequest:
        return ScanRequest(**{name: getattr(self, name) for name in ScanRequest.model_fields})


class Estimate(Strict):
    """The grid that a request leads to, and its cost."""

    rows: int
    cols: int
    pitch_deg: float | None
    mode: Mode
    pixels_total: int
    expected_s: float
    disk_bytes: int


class Summary(Strict):
    """What processing found."""

    verdict: dict[str, Any] | None = Field(None, description="Good, or what is wrong and what to do.")
    comparison: dict[str, Any] | None = Field(None, description="Each denoiser on this scan's own exposures.")


class Scan(Summary, ScanOrder):
    """A request and how far it has come."""

    id: str
    number: int = Field(description="Its place in the order of arrival, which no change of the clock upsets.")
    created_at: datetime
    plan: Estimate
    pixels_total: int
    state: State = "queued"
    message: str = Field("", description="Why it is in this state, and what to do.")
    phase: str | None = Field(None, description="What the rig is doing for a running scan.")
    pixels_done: int = Field(0, description="Pixels that are safely on disk.")
    seconds_left: float | None = None
    light: float | None = Field(None, description="The last white relative to the scan's first.")
    repeat_of: str | None = Field(None, description="The scan before it in its series.")
    due_at: datetime | None = Field(None, description="A repeated scan waits until then.")
    stopping: Stop | None = Field(None, description="The state asked for, until the rig has stopped.")
    held_by: str | None = Field(None, description="Paused behind this scan, and resumed with it.")
    resumes_itself: bool = Field(False, description="Paused only until the devices are back.")
    asks_user: bool = Field(False, description="Resuming says that what `message` asks has been done.")
    measured: bool = Field(False, description="The rig has nothing more to do for it.")
    processing: bool = Field(False, description="Reflectance is being computed, or is about to be.")
    files: tuple[str, ...] = ()
    idempotency_key: str | None = None
    order_digest: str | None = Field(None, description="Tells a retried request from another with its key.")

    @property
    def at_rest(self) -> bool:
        """Whether nothing is being done for it, and no process of the daemon has its files open."""
        return self.state not in ("queued", "running") and not self.processing

    @property
    def headline(self) -> str:
        state = f"being {self.stopping}" if self.stopping else self.state
        return f"Scan {self.id} is {state}. {self.message}".strip()

    @property
    def unfinished(self) -> bool:
        return self.state in ("queued", "running", "paused")


class DeviceStatus(Strict):
    state: Literal["connecting", "ready", "busy", "missing"] = "connecting"
    message: str = Field("", description="What is missing, and what to do.")
    spectrometer: str | None = None
    can_stream: bool = True
    clock_ahead_s: int = Field(0, description="Of the computer's clock; only a simulated rig's differs.")
    pointing_check: PointingCheck | None = Field(None, description="By the review camera, on connecting.")


class WhiteOrder(Strict):
    """A reference to capture. A grid with no kind means a full-field target."""

    kind: ReferenceKind | None = Field(None, description="Left out: target with a grid, else panel.")
    rows: int | None = Field(None, ge=1, le=MAX_SIDE)
    cols: int | None = Field(None, ge=1, le=MAX_SIDE)
    pitch_deg: float | None = Field(None, ge=0.005, le=10)

    @property
    def chosen_kind(self) -> ReferenceKind:
        return self.kind or ("target" if self.rows or self.cols else "panel")

    @property
    def request(self) -> ScanRequest:
        return ScanRequest(**self.model_dump(exclude={"kind"}, exclude_none=True))


class White(Strict):
    """The capture of a reference, and how far it has come."""

    id: str
    kind: ReferenceKind
    state: Literal["queued", "running", "done", "failed", "cancelled"] = "queued"
    message: str = ""
    pixels_done: int = 0
    seconds_left: float | None = None
