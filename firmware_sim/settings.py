"""What is simulated. The defaults are the reference rig under a clear sky."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from hscube.cube import Cube

Pair = tuple[float, float]
Cover = Literal["none", "white", "cap"]
FrameModel = Literal["free-running", "buffered", "two-then-idle", "on-demand"]
SpectrometerModel = Literal["FLAME-T", "FLAME-S"]


class Shadow(NamedTuple):
    """Over `all`, it is a short cloud. Over the `plot`, it is a band that crosses the scene in that time."""

    over: Literal["all", "plot", "panel"]
    start_s: float  # on the rig's clock
    seconds: float
    depth: float  # the share of light that it takes
    width_deg: float = 2.0
    heading_deg: float = 0.0  # 0 is to the right, and 90 is up


@dataclass(frozen=True)
class Simulation:
    seed: int = 0  # of the sky, the noise and the jitter
    realtime: bool = False
    clock_jump_s: float = 0.0  # added to the time of day

    scene: Cube | Path | None = None  # None: the built-in crop
    scene_seed: int = 0  # which built-in crop
    hold_still: bool = False  # otherwise each plot's name gets its own built-in crop
    clouds: bool = False
    shadows: tuple[Shadow, ...] = ()
    wind: bool = False
    sway_deg: float = 0.1  # how far that wind moves the leaves, rms: half of the usual pixel
    light: float = 1.0  # relative to full sun
    vignetting: float = 0.06  # the share of light lost 10 degrees from the axis, as cos^4 gives
    cover: Cover = "none"  # a white that fills the field, or the lens cap
    panel: Literal["sunlit", "shaded", "absent"] = "sunlit"
    panel_reflectance: float = 1.0  # also that of a white that is held in front
    hand_late_s: float = 2.0  # how long a hand takes to lower the white

    beam_deg: float = 0.25  # the width at 550 nm; 0 gives a ray
    wedge_deg: float = 10.0
    zero_deg: Pair = (0.0, 0.0)  # each prism's angle at its home switch
    mirrored: bool = False  # both prisms turn the other way
    camera_roll_deg: float = 0.0
    camera_offset_deg: Pair = (0.0, 0.0)  # from the fibre's line of sight to the picture's middle

    motors_plugged: bool = True
    home_switches: bool = True
    steps_per_deg: float = 40.0
    slip_deg: Pair = (4.0, 0.0)  # how far each prism falls behind in the fault `lost_steps`
    backlash_deg: float = 0.0  # the play between each motor and its prism
    grbl_settings: dict[int, float] = field(default_factory=dict)  # those that differ from the reference
    homes_z: bool = False  # a stock build of Grbl, which first seeks a Z switch that the rig lacks
    left_in_adapter: str = ""  # old output, which arrives just after the serial port is opened
    serial_latency_ms: float = 0.75  # the mean each way; jitter is a third of it to either side

    spectrometer_plugged: bool = True
    spectrometers: tuple[SpectrometerModel, ...] = ("FLAME-T",)  # all on the USB bus, seeing the same light
    eeprom: dict[str, str] = field(default_factory=dict)  # other texts, by their slots' numbers
    frame_model: FrameModel = "free-running"
    extra_frame_latency_ms: float = 0.0
    dropped_frame_share: float = 0.0
    saturation_counts: int = 65535
    dark_pattern_counts: float = 10.0  # rms, from pixel to pixel; assumed
    dark_drift_counts_per_s: float = 0.0
    warm_up_dark_counts: float = 0.0  # what the dark level gains in all, as the spectrometer warms up
    warm_up_gain: float = 0.0  # the same for its sensitivity, as a share
