"""The simulator's saved state, and `Controls`, with which any process can change it or inject a fault.

The numbers live in a memory-mapped file, so they survive `kill -9` and cost nothing to poll.
"""

import ctypes
import json
import mmap
import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

from firmware_sim.settings import Simulation
from hscube.atomic import replacing
from hscube.cube import Cube
from hscube.formats import write_cube

FOLDER_NAME = "simulator"

Fault = Literal[
    "usb_hang",
    "usb_silence",
    "short_frame",
    "shifted_frame",
    "dropped_frame",
    "usb_unplug",
    "failed_open",
    "serial_unplug",
    "alarm",
    "banner",
    "failed_homing",
    "line_noise",
    "reply_noise",
    "lost_steps",
]
FAULTS: tuple[Fault, ...] = get_args(Fault)
_SLOTS = {fault: slot for slot, fault in enumerate(FAULTS)}


class Memory(ctypes.Structure):
    _fields_ = (
        ("time_s", ctypes.c_double),
        ("utc_at_zero_s", ctypes.c_double),
        ("shaft_steps", ctypes.c_double * 2),
        ("extent_deg", ctypes.c_double * 2),  # the scene's width and height; zero before the first scan
        ("revision", ctypes.c_int64),  # counts the calls of `Controls.change`
        ("due_s", ctypes.c_double * len(FAULTS)),  # from when each fault may happen
        ("times", ctypes.c_int64 * len(FAULTS)),  # and how many more times
        ("plot_seed", ctypes.c_int64),  # of the plot that the scanner stands at; 0 before any has a name
        ("has_flaws", ctypes.c_bool),  # vignetting and a dark pattern; a rig stored in format 1 or 2 has none
        ("references_given", ctypes.c_bool),
    )


class Controls:
    """The controls of the simulator that runs, or will run, on this data folder."""

    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / FOLDER_NAME
        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._folder / "memory.bin").open("a+b") as file:
            if file.tell() < ctypes.sizeof(Memory):  # Windows cannot resize it while it is mapped
                file.truncate(ctypes.sizeof(Memory))
            self.memory = Memory.from_buffer(mmap.mmap(file.fileno(), 0))
        self._due_s, self._times = self.memory.due_s, self.memory.times

    def inject(self, fault: Fault, after_s: float = 0.0, times: int = 1) -> None:
        """Make a fault happen at the next `times` opportunities, once `after_s` of rig time has passed."""
        self._due_s[_SLOTS[fault]] = self.memory.time_s + after_s
        self._times[_SLOTS[fault]] = times

    def pending(self, fault: Fault) -> bool:
        return bool(self._times[_SLOTS[fault]])

    def fires(self, fault: Fault) -> bool:
        """Return whether this fault happens now. If so, it has one time fewer left."""
        slot = _SLOTS[fault]
        if not self._times[slot] or self._due_s[slot] > self.memory.time_s:
            return False
        self._times[slot] -= 1
        return True

    def change(self, **settings: Any) -> None:
        """Override fields of `Simulation` from now on, also after a restart."""
        replace(Simulation(), **settings)  # refuses an unknown name here, not in the running simulator
        if isinstance(scene := settings.get("scene"), Cube):
            settings["scene"] = self._folder / f"scene-{secrets.token_hex(4)}.npz"
            write_cube(settings["scene"], scene)
        with replacing(self._folder / "changes.json") as path:
            path.write_text(json.dumps(self._changes() | settings, default=str), "utf-8")
        self.memory.revision += 1

    def _changes(self) -> dict[str, Any]:
        path = self._folder / "changes.json"
        return dict(json.loads(path.read_bytes())) if path.exists() else {}

    def changed(self, simulation: Simulation) -> Simulation:
        return replace(simulation, **self._changes())
