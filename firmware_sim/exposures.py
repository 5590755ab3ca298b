"""Which exposure a request for a spectrum gets, under each model of a FLAME's timing."""

from firmware_sim.settings import FrameModel

# All three are assumed, and were not measured on a real FLAME.
READOUT_S = 0.0038  # also the shortest time from one frame to the next
FRAME_LATENCY_S = (0.0010, 0.0015)  # from a frame being ready to its last byte in the computer
CLOCK_ERROR = 100e-6  # exposures last this fraction longer than asked


class Exposures:
    """The running frame and the last finished one. A new exposure time applies from the next frame."""

    def __init__(self, model: FrameModel, now_s: float) -> None:
        self._model = model
        self._exposure_s = 0.01
        self._running: tuple[float, float] | None = (now_s, self._exposure_s)  # its start and its length
        self._finished: tuple[float, float] | None = None  # the same, until it is requested

    @property
    def exposure_s(self) -> float:
        return self._exposure_s

    def set(self, exposure_s: float, now_s: float) -> None:
        self._run_until(now_s)
        self._exposure_s = exposure_s * (1 + CLOCK_ERROR)

    def request(self, now_s: float) -> tuple[float, float, float]:
        """Return when the frame's exposure starts and ends, and when it is ready to be sent."""
        self._run_until(now_s)
        if self._model == "on-demand":
            return now_s, now_s + self._exposure_s, now_s + self._exposure_s + READOUT_S
        if self._finished and self._model != "free-running":
            (start_s, length_s), self._finished = self._finished, None
            return start_s, start_s + length_s, now_s
        start_s, length_s = self._running or (now_s, self._exposure_s)
        end_s = start_s + max(length_s, READOUT_S)
        self._running, self._finished = (end_s, self._exposure_s), None
        return start_s, start_s + length_s, end_s

    def _run_until(self, now_s: float) -> None:
        while self._running and (end_s := self._running[0] + max(self._running[1], READOUT_S)) <= now_s:
            if self._model == "two-then-idle" and self._finished:
                self._running = self._finished = None
            else:
                period_s = max(self._exposure_s, READOUT_S)
                unseen = 0 if self._model == "two-then-idle" else max((now_s - end_s) // period_s - 1, 0)
                self._finished, self._running = self._running, (end_s + unseen * period_s, self._exposure_s)
