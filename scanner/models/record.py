"""What the daemon knows of a scan, a reference and the rig."""

from datetime import datetime
from typing import Literal, NamedTuple, Self

from pydantic import Field

from scanner.models.base import Tolerant
from scanner.models.calibration import PointingCheck
from scanner.models.control import HOLD_THE_WHITE, TAKE_THE_WHITE_AWAY, Need, Progress
from scanner.models.request import ReferenceKind
from scanner.models.stored import FORMAT_VERSION, Labels, Mode, ScanSettings, Series, WhiteMode
from scanner.models.verdict import MethodComparison, Provenance, Verdict

State = Literal["queued", "running", "paused", "restoring", "done", "failed", "cancelled"]
Stop = Literal["paused", "cancelled"]
WhiteState = Literal["queued", "running", "done", "failed", "cancelled"]
WorkerState = Literal["warming", "ready", "busy", "down"]
Step = Need | Literal["next_plot"]  # what acquisition needs of the user, or the queue does

KEPT_INTERRUPTIONS = 10  # a daemon that crashes at every start must not grow the record without end


class Estimate(Tolerant):
    """The grid that a request leads to, and its cost."""

    rows: int
    cols: int
    pitch_deg: float | None
    mode: Mode
    pixels_total: int
    expected_s: float
    disk_bytes: int
    reach_deg: float | None = Field(None, description="How far from the axis the prisms can point.")


class Change(NamedTuple):
    """A scan's next state and the reason. The other fields describe a pause, as in `ScanRecord`."""

    state: State
    message: str = ""
    resumes_itself: bool = False
    asks_user: bool = False
    holds_queue: bool = False
    held_by: str | None = None
    need: Step | None = None


class ScanRecord(ScanSettings):
    """A scan's place in the queue, and how far it has come. This is what `scan.json` stores."""

    format_version: int = FORMAT_VERSION
    repeat: Series | None = None
    id: str
    number: int = Field(description="Its place in the order of arrival, which no change of the clock upsets.")
    created_at: datetime
    plan: Estimate
    pixels_total: int
    state: State = "queued"
    message: str = Field("", description="Why it is in this state or what is wrong, and what to do.")
    phase: str | None = Field(None, description="What the rig is doing for a running scan.")
    pixels_done: int = Field(0, description="Pixels that are safely on disk.")
    seconds_left: float | None = None
    light: float | None = Field(None, description="The last white relative to the scan's first.")
    repeat_of: str | None = Field(None, description="The scan before it in its series.")
    due_at: datetime | None = Field(None, description="A repeated scan waits until then.")
    stopping: Stop | None = Field(None, description="The state asked for, until the rig has stopped.")
    holds_queue: bool = Field(False, description="Paused for a reason that later scans must wait for too.")
    held_by: str | None = Field(None, description="Paused behind this scan, and resumed with it.")
    resumes_itself: bool = Field(False, description="Paused only until the devices are back.")
    asks_user: bool = Field(False, description="Resuming says that what `message` asks has been done.")
    need: Step | None = Field(None, description="The step that the user must take, if it is a known one.")
    interruptions: tuple[str, ...] = Field((), description="Each time that the daemon ended during the scan.")
    measured: bool = Field(False, description="The rig has nothing more to do for it.")
    processing: bool = Field(False, description="Its cubes are being computed, or are about to be.")
    comparing: bool = Field(False, description="The comparison of methods is still to come.")
    idempotency_key: str | None = None
    order_digest: str | None = Field(None, description="Tells a retried request from another with its key.")

    @property
    def at_rest(self) -> bool:
        """Whether it neither waits for the rig or the worker, nor is in their hands."""
        return self.state not in ("queued", "running") and not self.processing

    @property
    def unfinished(self) -> bool:
        return self.state in ("queued", "running", "paused")

    @property
    def waits_for_user(self) -> bool:
        """Whether the queue stands still until someone resumes or cancels it."""
        return self.holds_queue and not self.resumes_itself

    @property
    def series_goes_on(self) -> bool:
        """Whether another scan of its series is to follow it."""
        return self.repeat is not None and self.repeat.count != 1

    @property
    def headline(self) -> str:
        state = f"being {self.stopping}" if self.stopping else self.state
        return f"Scan {self.id} is {state}. {self.message}".strip()

    def entered(self, change: Change) -> Self:
        """Return the record in its next state, without what belonged to the last one."""
        scan = self.model_copy(update={**change._asdict(), "stopping": None})
        return scan.model_copy(
            update={
                "phase": "connecting" if change.state == "running" else None,
                "seconds_left": self.seconds_left if scan.unfinished else None,
                "processing": self.processing or change.state == "restoring",
            }
        )

    def advanced(self, progress: Progress) -> Self:
        # A phase can be too short to be reported, so the end of the one counts, and the start of the next.
        has_left_hold = self.phase == HOLD_THE_WHITE and progress.phase != HOLD_THE_WHITE
        white_is_read = has_left_hold or progress.phase == TAKE_THE_WHITE_AWAY
        return self.model_copy(
            update={
                "phase": progress.phase,
                "need": None if white_is_read else self.need,
                "pixels_done": max(progress.pixels_done, self.pixels_done),
                "seconds_left": progress.seconds_left,
                "light": progress.light,
            }
        )

    def counted(self, pixels_on_disk: int, measured: bool) -> Self:
        return self.model_copy(update={"pixels_done": pixels_on_disk, "measured": measured})

    def interrupted(self, event: str) -> Self:
        """Return the record with a lasting note of `event`, and of how far the scan had come."""
        note = f"{event} at {self.pixels_done:,} of {self.pixels_total:,} pixels. Those pixels were kept."
        return self.model_copy(update={"interruptions": (*self.interruptions, note)[-KEPT_INTERRUPTIONS:]})

    def asked_to_stop(self, state: Stop | None) -> Self:
        return self.model_copy(update={"stopping": state})

    def with_worker(self, processing: bool, comparing: bool = False) -> Self:
        """Return the record with the work that is left for the restoration worker."""
        return self.model_copy(update={"processing": processing, "comparing": comparing})

    def with_message(self, message: str) -> Self:
        return self.model_copy(update={"message": message})

    def with_labels(self, labels: Labels) -> Self:
        return self.model_copy(update=dict(labels.labels))


class Scan(ScanRecord):
    """A scan's record, with the results and the labels that its folder holds now."""

    verdict: Verdict | None = Field(None, description="Good, or what is wrong and what to do.")
    provenance: Provenance | None = Field(None, description="How its cubes were made.")
    comparison: MethodComparison | None = Field(None, description="Each denoiser on its own exposures.")
    files: tuple[str, ...] = Field((), description="What can be downloaded.")


class White(Tolerant):
    """The capture of a reference, and how far it has come."""

    id: str
    kind: ReferenceKind
    state: WhiteState = "queued"
    message: str = ""
    pixels_done: int = 0
    seconds_left: float | None = None
    scheduled: bool = Field(False, description="Taken on the config's schedule, and not at a user's word.")


class Queue(Tolerant):
    """The work that the rig has before it, oldest first."""

    scans: list[ScanRecord] = Field(description="Those that are queued, running or paused.")
    references: list[White] = Field(description="Those that are queued or running.")


class WhiteSummary(Tolerant):
    kind: WhiteMode
    taken_at: datetime
    spectrometer: str  # its serial number
    exposure_ms: float
    peak_share: float  # of full scale
    direction_deg: tuple[float, float]

    def age_s(self, utc_s: float) -> float:
        """Return the white's age. One from the future counts as old too: the clock has been set since."""
        return abs(utc_s - self.taken_at.timestamp())


class DeviceStatus(Tolerant):
    state: Literal["connecting", "ready", "busy", "missing"] = "connecting"
    message: str = Field("", description="What is missing, and what to do.")
    spectrometer: str | None = None
    can_stream: bool = True
    clock_ahead_s: int = Field(0, description="Of the computer's clock; only a simulated rig's differs.")
    pointing_check: PointingCheck | None = Field(None, description="By the review camera, on connecting.")


class Health(Tolerant):
    status: Literal["ok", "degraded"]
    message: str = Field(description="Why it is degraded, and what to do.")
    version: str
    simulated: bool
    devices: DeviceStatus
    worker: WorkerState
    running: str | None
    waiting: str | None = Field(description="The scan that holds up the queue until the user acts.")
    queued: int
    light: float | None
    last_white: WhiteSummary | None
    last_white_age_s: float | None
    last_white_stale: bool
    disk_free_bytes: int
